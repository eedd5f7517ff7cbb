"""The number of each tag that is read or written, from the TIFF, EXIF and DNG specifications."""

# fmt: off
_TIFF = {
    "NewSubfileType": 254, "ImageWidth": 256, "ImageLength": 257, "BitsPerSample": 258,
    "Compression": 259, "PhotometricInterpretation": 262, "Make": 271, "Model": 272,
    "StripOffsets": 273, "Orientation": 274, "SamplesPerPixel": 277, "RowsPerStrip": 278,
    "StripByteCounts": 279, "XResolution": 282, "YResolution": 283, "PlanarConfiguration": 284,
    "ResolutionUnit": 296, "Software": 305, "DateTime": 306, "Artist": 315, "TileWidth": 322,
    "TileLength": 323, "TileOffsets": 324, "TileByteCounts": 325, "SubIFDs": 330, "Predictor": 317,
    "SampleFormat": 339, "YCbCrSubSampling": 530, "YCbCrPositioning": 531,
    "ReferenceBlackWhite": 532, "CFARepeatPatternDim": 33421, "CFAPattern": 33422,
    "Copyright": 33432, "ExifOffset": 34665, "InterColorProfile": 34675, "GPSInfo": 34853,
}
_EXIF = {
    "ExposureTime": 33434, "FNumber": 33437, "ExposureProgram": 34850, "ISOSpeedRatings": 34855,
    "RecommendedExposureIndex": 34866, "ExifVersion": 36864, "DateTimeOriginal": 36867,
    "DateTimeDigitized": 36868, "OffsetTime": 36880, "OffsetTimeOriginal": 36881,
    "ComponentsConfiguration": 37121, "ExposureBiasValue": 37380, "MeteringMode": 37383,
    "Flash": 37385, "FocalLength": 37386, "SubsecTimeOriginal": 37521, "FlashPixVersion": 40960,
    "ColorSpace": 40961, "ExifImageWidth": 40962, "ExifImageHeight": 40963, "WhiteBalance": 41987,
    "FocalLengthIn35mmFilm": 41989, "LensMake": 42035, "LensModel": 42036,
}
_GPS = {
    "GPSVersionID": 0, "GPSLatitudeRef": 1, "GPSLatitude": 2, "GPSLongitudeRef": 3,
    "GPSLongitude": 4, "GPSAltitudeRef": 5, "GPSAltitude": 6, "GPSTimeStamp": 7,
    "GPSImgDirectionRef": 16, "GPSImgDirection": 17, "GPSMapDatum": 18, "GPSDateStamp": 29,
}
_DNG = {
    "DNGVersion": 50706, "DNGBackwardVersion": 50707, "UniqueCameraModel": 50708,
    "CFAPlaneColor": 50710, "CFALayout": 50711, "LinearizationTable": 50712,
    "BlackLevelRepeatDim": 50713, "BlackLevel": 50714, "BlackLevelDeltaH": 50715,
    "BlackLevelDeltaV": 50716, "WhiteLevel": 50717, "DefaultScale": 50718,
    "DefaultCropOrigin": 50719, "DefaultCropSize": 50720,
    "ColorMatrix1": 50721, "ColorMatrix2": 50722,
    "CameraCalibration1": 50723, "CameraCalibration2": 50724, "AnalogBalance": 50727,
    "AsShotNeutral": 50728, "AsShotWhiteXY": 50729, "BaselineExposure": 50730,
    "CalibrationIlluminant1": 50778, "CalibrationIlluminant2": 50779, "ActiveArea": 50829,
    "CameraCalibrationSignature": 50931, "ProfileCalibrationSignature": 50932,
    "ForwardMatrix1": 50964, "ForwardMatrix2": 50965, "PreviewColorSpace": 50970,
    "SubTileBlockSize": 50974, "RowInterleaveFactor": 50975, "ColumnInterleaveFactor": 52547,
    "OpcodeList1": 51008, "OpcodeList2": 51009, "OpcodeList3": 51022, "NoiseProfile": 51041,
}
# fmt: on

CODES = _TIFF | _EXIF | _GPS | _DNG
