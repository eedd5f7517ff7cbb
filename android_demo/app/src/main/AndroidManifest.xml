<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android"
    xmlns:tools="http://schemas.android.com/tools">

  <uses-permission android:name="android.permission.CAMERA" />
  <uses-permission android:name="android.permission.WRITE_EXTERNAL_STORAGE" android:maxSdkVersion="28" />
  <uses-permission android:name="android.permission.FOREGROUND_SERVICE" />
  <uses-permission android:name="android.permission.FOREGROUND_SERVICE_DATA_SYNC" />
  <uses-permission android:name="android.permission.WAKE_LOCK" />
  <uses-feature android:name="android.hardware.camera" android:required="false" />
  <uses-feature android:name="android.hardware.camera.autofocus" android:required="false" />

  <!-- Gradle would merge these two, and the provider below, from ONNX Runtime's telemetry. -->
  <uses-permission android:name="android.permission.INTERNET" tools:node="remove" />
  <uses-permission android:name="android.permission.ACCESS_NETWORK_STATE" tools:node="remove" />

  <application
      android:name=".App"
      android:allowBackup="false"
      android:icon="@mipmap/icon"
      android:label="pocketburst"
      android:largeHeap="true"
      android:theme="@style/Dark">

    <provider
        android:name="ai.onnxruntime.TelemetryInitializer"
        android:authorities="${applicationId}.onnxruntime_telemetry_initializer"
        tools:node="remove" />

    <activity
        android:name=".CameraActivity"
        android:configChanges="orientation|screenSize|screenLayout|smallestScreenSize|keyboardHidden"
        android:exported="true"
        android:screenOrientation="nosensor">
      <intent-filter>
        <action android:name="android.intent.action.MAIN" />
        <category android:name="android.intent.category.LAUNCHER" />
      </intent-filter>
    </activity>

    <activity android:name=".ResultActivity" android:exported="false" android:launchMode="singleTop" />

    <!-- The shell holds this permission, and installed apps cannot ask for it. -->
    <activity
        android:name=".BenchmarkActivity"
        android:configChanges="orientation|screenSize|screenLayout|smallestScreenSize|keyboardHidden"
        android:excludeFromRecents="true"
        android:exported="true"
        android:permission="android.permission.DUMP"
        android:screenOrientation="nosensor"
        android:taskAffinity="" />

    <!-- Android files the processing of local files under dataSync. -->
    <service android:name=".KeepAlive" android:exported="false" android:foregroundServiceType="dataSync" />
  </application>
</manifest>
