#!/usr/bin/env bash
# Stands in for adb. The phone is the folder $PHONE, whose files say how it behaves, and its
# commands run in a real shell, so that a quoting mistake does what it would do on a phone.
printf '%s\n' "$*" >> "$PHONE/log"
[[ $1 == -s ]] && shift 2
[[ -e $PHONE/hang && $* == *"$(< "$PHONE/hang")"* ]] && exec sleep 60

on_phone() {
  local text=$1 top
  for top in /data/local/ /sdcard/ /sys/; do text=${text//$top/$PHONE$top}; done
  printf '%s' "$text"
}
getprop() {
  case $1 in
    *manufacturer) echo samsung ;; *model) echo SM-G950F ;; *release) echo 9 ;; *abi) echo arm64-v8a ;;
  esac
}
pm() { [[ -e $PHONE/installed ]] && echo package:base.apk; }
log() { printf '%s\t%s\n' "$2" "$3" >> "$PHONE/logcat"; }
logcat() { [[ ${*:1:4} == '-d -v raw -s' ]] && sed -n "s/^$5\t//p" "$PHONE/logcat"; }
cmd() { echo Success; }
pidof() { [[ -e $PHONE/alive ]] && echo 4242; }
am() {
  [[ $1 == start ]] || return 0
  printf '%s\n' "${@//$PHONE/}" > "$PHONE/intent"
  cp -r "$PHONE/data/local/tmp/pocketburst" "$PHONE/seen"
  local results=$PHONE/sdcard/Android/data/org.pocketburst.demo/files/benchmark
  mkdir -p "$results" && cp -r "$PHONE/app/." "$results"
}

case $1 in
  devices) printf '* daemon started successfully\nList of devices attached\n%s\n\n' "$(< "$PHONE/devices")" ;;
  install) [[ -e $PHONE/refusal ]] && { cat "$PHONE/refusal" >&2; exit 1; }; cp "$3" "$PHONE/installed" ;;
  push) cp "$2" "$(on_phone "$3")" ;;
  pull) cp "$(on_phone "$2")" "$3" ;;
  shell) shift; cd "$PHONE" && eval "$(on_phone "$*")" ;;
  *) echo "adb: unknown command $1" >&2; exit 1 ;;
esac
