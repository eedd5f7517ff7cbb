# The C host finds this class's methods by their names.
-keep class org.pocketburst.core.merge.Host { *; }
# An app depends only on the runtimes that it uses.
-dontwarn ai.onnxruntime.**
-dontwarn org.tensorflow.lite.**
