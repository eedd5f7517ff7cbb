<resources>
  <string name="shutter">Take a burst</string>
  <string name="sample">Sample</string>
  <string name="last">Last photo</string>
  <string name="zoom">%.1f×</string>
  <string name="bracket">HDR</string>
  <string name="onnx">ONNX</string>
  <string name="tflite">TFLite</string>
  <string name="tflite_gpu">TFLite\nGPU</string>
  <string name="hold_still">Hold still</string>
  <string name="busy">Still merging the last burst</string>
  <string name="no_permission">The app may not use the camera.\nThe shutter replays a sample burst.</string>
  <string name="no_raw">This phone has no back camera with RAW.\nThe shutter replays a sample burst.</string>
  <string name="camera_lost">The camera is in use, or has failed.\nThe shutter replays a sample burst.</string>
  <string name="no_frames">The camera gave no RAW frames.</string>
  <string name="no_space">The burst could not be stored. It needs about 200 MB free.</string>
  <string name="allow">Allow the camera</string>
  <string name="retry">Try again</string>

  <string name="before">One frame</string>
  <string name="after">Merged</string>
  <string name="comparison">One frame beside the merged photo</string>
  <string name="aligning">Aligning…</string>
  <string name="merging">Merging…</string>
  <string name="working">Making a photo</string>
  <string name="summary">%1$d frames · %2$d×%3$d · %4$.1f s</string>
  <string name="failed">No photo: %s</string>
  <string name="cancelled">the merge was cancelled</string>
  <string name="back">Camera</string>
  <string name="cancel">Cancel</string>
  <string name="save">Save photo</string>
  <string name="save_dngs">Save DNGs</string>
  <string name="saving">Saving…</string>
  <string name="saved">Saved</string>
  <string name="saved_to">Saved to %s</string>
  <string name="not_saved">Not saved: %s</string>
  <string name="no_storage">Saving needs the storage permission, which Settings can grant.</string>

  <string name="benchmark">Running the benchmark…</string>
</resources>
