<FrameLayout xmlns:android="http://schemas.android.com/apk/res/android"
    android:id="@+id/screen"
    android:layout_width="match_parent"
    android:layout_height="match_parent"
    android:keepScreenOn="true">

  <org.pocketburst.demo.PreviewView
      android:id="@+id/preview"
      android:layout_width="match_parent"
      android:layout_height="match_parent" />

  <View
      android:id="@+id/ring"
      android:layout_width="72dp"
      android:layout_height="72dp"
      android:alpha="0"
      android:background="@drawable/ring" />

  <!-- From Android 15 the window lies under the system's bars. -->
  <FrameLayout
      android:layout_width="match_parent"
      android:layout_height="match_parent"
      android:fitsSystemWindows="true">

    <LinearLayout
        android:layout_width="wrap_content"
        android:layout_height="wrap_content"
        android:layout_gravity="center"
        android:layout_marginBottom="64dp"
        android:gravity="center"
        android:orientation="vertical">

      <TextView android:id="@+id/message" style="@style/Chip" android:textSize="16sp" />

      <Button
          android:id="@+id/remedy"
          android:layout_width="wrap_content"
          android:layout_height="wrap_content" />
    </LinearLayout>

    <LinearLayout
        android:layout_width="wrap_content"
        android:layout_height="wrap_content"
        android:layout_gravity="bottom|center_horizontal"
        android:layout_marginBottom="120dp">

      <TextView android:id="@+id/zoom1" style="@style/Round" />
      <TextView android:id="@+id/zoom2" style="@style/Round" />
      <TextView android:id="@+id/zoom4" style="@style/Round" />
    </LinearLayout>

    <TextView
        android:id="@+id/bracket"
        style="@style/Round.Large"
        android:layout_gravity="top|start"
        android:text="@string/bracket" />

    <TextView android:id="@+id/backend" style="@style/Round.Large" android:layout_gravity="top|end" />

    <TextView
        android:id="@+id/last"
        style="@style/Round.Large"
        android:layout_gravity="bottom|start"
        android:padding="8dp"
        android:text="@string/last" />

    <ImageButton
        android:id="@+id/shutter"
        android:layout_width="80dp"
        android:layout_height="80dp"
        android:layout_gravity="bottom|center_horizontal"
        android:layout_marginBottom="24dp"
        android:background="@drawable/shutter"
        android:contentDescription="@string/shutter" />

    <ProgressBar
        android:id="@+id/working"
        android:layout_width="104dp"
        android:layout_height="104dp"
        android:layout_gravity="bottom|center_horizontal"
        android:layout_marginBottom="12dp" />

    <TextView
        android:id="@+id/sample"
        style="@style/Round.Large"
        android:layout_gravity="bottom|end"
        android:text="@string/sample" />
  </FrameLayout>
</FrameLayout>
