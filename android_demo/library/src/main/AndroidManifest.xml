<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <application>
    <!-- From Android 12, TFLite's GPU delegate finds the phone's OpenCL only if it is named. -->
    <uses-native-library android:name="libOpenCL.so" android:required="false" />
  </application>
</manifest>
