#!/usr/bin/env bash
# bochs.sh PROGRAM LIBRARY CALLS RESULTS runs replay.c on an emulated Skylake-X, which has AVX-512.
# Bochs emulates a whole PC, so this boots Debian's kernel, and takes the results from a disk image.
set -euo pipefail
guest=$(cd "$(dirname "$0")/.." && pwd)/build/bochs
if [[ ! -d $guest/boot ]]; then
  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends/ { print $2 }')
  mkdir -p "$guest"
  (cd "$guest" && apt-get -qq download busybox-static "$kernel" && for d in *.deb; do dpkg -x "$d" .; done)
fi

modules="scsi_common scsi_mod libata sd_mod ata_piix"
mkdir -p root/{dev,lib64} disc
cp "$1" root/replay; cp "$2" root/library.so; cp "$3" root/calls; cp "$guest/bin/busybox" root
cp /lib/x86_64-linux-gnu/{ld-linux-x86-64.so.2,libc.so.6,libm.so.6,libdl.so.2,libpthread.so.0} root/lib64
for module in $modules; do find "$guest/lib" -name "$module.ko" -exec cp {} root \;; done
cat > root/init <<END
#!/busybox sh
/busybox mount -t devtmpfs none /dev
for module in $modules; do /busybox insmod /\$module.ko; done
until [ -e /dev/sda ]; do /busybox sleep 1; done
LD_LIBRARY_PATH=/lib64 /replay /library.so /calls /dev/sda > /variant 2> /log && echo "passed \$(/busybox cat /variant)"
/busybox grep -m 20 -B 1 refused /log; /busybox tail -n 3 /log
/busybox sync
/busybox sleep 2 # The serial console is still writing.
/busybox poweroff -f
END
chmod +x root/init
(cd root && find . | ./busybox cpio -o -H newc > ../disc/initrd)
cp "$guest"/boot/vmlinuz-* disc/linux
cp /usr/lib/ISOLINUX/isolinux.bin /usr/lib/syslinux/modules/bios/ldlinux.c32 disc
# Bochs misreports the size of the compact XSAVE area, and Linux would then turn AVX off.
echo "default linux initrd=initrd console=ttyS0 quiet noxsaves clearcpuid=xsaves,xsavec mitigations=off cryptomgr.notests" > disc/isolinux.cfg
genisoimage -quiet -b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table -o disc.iso disc
truncate -s $((($(stat -c %s "$3") / 516096 + 4) * 516096)) "$4" # Whole cylinders.
cat > bochsrc <<END
cpu: model=corei7_skylake_x, ips=100000000
memory: guest=1024, host=1024
display_library: term
speaker: enabled=0
sound: driver=dummy
ata0-master: type=disk, path=$4
ata1-master: type=cdrom, path=disc.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console
log: bochs.log
END
echo continue > debugger
TERM=xterm timeout 3600 script -qc "bochs -q -f bochsrc -rc debugger" /dev/null < /dev/null > /dev/null || true
cat console >&2
tr -d '\r' < console | grep -oP '^passed \K\w+'
