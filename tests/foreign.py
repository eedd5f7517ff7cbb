"""Files as other programs write them: DNGs in each codec, HEIC and video."""

import struct

import av
import imagecodecs
import numpy as np
import pillow_heif
import tifffile

from pocketburst.files.opcode_list import Opcode, pack_opcodes
from pocketburst.files.tags import LINEAR_RAW

LINEAR = {"CFARepeatPatternDim": None, "CFAPattern": None}
XTRANS = np.array(
    [[int(c) for c in row] for row in ("110112", "112110", "201021", "112110", "110112", "021201")]
)
LOSSLESS = {"qp": "0", "preset": "ultrafast"}
JPEG, LOSSY_JPEG, JPEG_XL = 7, 34892, 52546


def cfa(sites):
    return {"CFARepeatPatternDim": (3, np.shape(sites)), "CFAPattern": (1, sites)}


def dng(write, samples, options=None, name="frame.dng", is_mono=False, **tags):
    """By the fixture `foreign_raw`. `options` may hold `encode`, from a block to its bytes."""
    options = dict(options or {})
    if samples.ndim == 3:
        options, tags = (
            {"photometric": LINEAR_RAW, "planarconfig": "contig"} | options,
            LINEAR | tags,
        )
    if options.get("planarconfig") == "separate":
        samples = np.moveaxis(samples, 2, 0)
    if encode := options.pop("encode", None):
        rows, columns = options.get("tile") or (options["rowsperstrip"], samples.shape[1])
        spare = [-samples.shape[0] % rows * ("tile" in options), -samples.shape[1] % columns, 0]
        padded = np.pad(samples, [(0, more) for more in spare[: samples.ndim]], "edge")
        options |= {"shape": samples.shape, "dtype": samples.dtype}
        samples = (
            bytes(encode(padded[y : y + rows, x : x + columns].copy()))
            for y in range(0, len(padded), rows)
            for x in range(0, padded.shape[1], columns)
        )
    path = write(samples, name, options, **tags)
    if is_mono:  # tifffile writes LinearRaw only in colour.
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages.first.tags["PhotometricInterpretation"].overwrite(LINEAR_RAW)
    return path


def lossless_jpeg(bits=16, components=None, **layout):
    def encode(block):
        block = block.reshape(len(block), -1, components) if components else block
        return imagecodecs.jpeg8_encode(block, lossless=True, bitspersample=bits, predictor=7)

    return {"encode": encode, "compression": JPEG, "bitspersample": bits, **layout}


def jpeg_xl(bits=None, **layout):
    def encode(block):
        return imagecodecs.jpegxl_encode(block, lossless=True, bitspersample=bits, effort=1)

    return {"encode": encode, "compression": JPEG_XL, "bitspersample": bits, **layout}


def curves(*each):
    """OpcodeList2 from (plane, a polynomial's coefficients or a uint16 table)."""
    opcodes = []
    for plane, values in each:
        is_table = np.asarray(values).dtype == np.uint16
        head = struct.pack(">9I", 0, 0, 999, 999, plane, 1, 1, 1, len(values) - (not is_table))
        body = np.array(values, ">u2" if is_table else ">f8").tobytes()
        opcodes.append(Opcode("MapTable" if is_table else "MapPolynomial", head + body, False))
    return {"OpcodeList2": (7, pack_opcodes(opcodes))}


def heic(path, pixels, **options):
    """Lossless, in 10 bits if the pixels are uint16."""
    mode = ("RGB" if pixels.ndim == 3 else "L") + ";16" * (pixels.dtype == np.uint16)
    file = pillow_heif.from_bytes(mode, pixels.shape[1::-1], pixels.tobytes())
    options = {"quality": -1, "chroma": 444, "enc_params": {"preset": "ultrafast"}} | options
    file.save(path, **options)
    return path


def video(path, frames, layout="yuv444p", rate=10, matrix=5, is_full=False, **more):
    """Lossless H.264 of RGB frames, or of (3, H, W) planes that are stored as they are.

    `more` may hold `rotation` as PyAV takes it, `metadata`, `x264` options, and the encoder's
    attributes.
    """
    options = {"movflags": "use_metadata_tags"} if "metadata" in more else {}
    with av.open(path, "w", options=options) as container:
        container.metadata.update(more.pop("metadata", {}))
        stream = container.add_stream("libx264", rate, more.pop("x264", LOSSLESS))
        stream.set_display_rotation(*more.pop("rotation", [0])[:1], **more.pop("mirror", {}))
        is_planar = len(frames[0]) == 3
        height, width = frames[0].shape[is_planar:][:2]
        colour = {"colorspace": matrix, "color_range": 1 + is_full, "gop_size": 7}
        for key, value in dict(height=height, width=width, pix_fmt=layout, **colour | more).items():
            setattr(stream.codec_context, key, value)
        for index, pixels in enumerate(frames):
            if not is_planar:
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            else:
                frame = av.VideoFrame(width, height, layout)
                for plane, codes in zip(frame.planes, pixels, strict=True):
                    np.frombuffer(plane, codes.dtype).reshape(height, -1)[:, :width] = codes
                frame.colorspace, frame.color_range = matrix, 1 + is_full
            frame.pts = index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
