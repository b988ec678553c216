"""The files that are pictures."""

from expctl.data.formats.media.lists import Media

FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "JPEG2000": ".jp2 .j2k .jpx .jpf",
    "PPM": ".ppm .pgm .pbm .pnm .pfm",
}
"""What is decoded, by Pillow's names. Its other formats include some that run a program."""

UNREAD_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".jxl", ".jxr", ".svg", ".eps", ".psd", ".xcf", ".tga", ".pcx"),
    *(".qoi", ".dds", ".dib", ".sgi", ".ras", ".xbm", ".xpm", ".emf", ".wmf", ".exr", ".hdr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2", ".raw"),
    *(".dcm", ".dicom", ".nii", ".fits", ".fit", ".czi", ".nd2", ".lif", ".lsm", ".svs"),
)
"""Pictures all the same: each is a malformed record, so that none is left out unnoticed."""


def _holds_picture(path: str) -> bool:
    from PIL import Image

    try:
        Image.open(path, formats=list(FORMATS)).close()
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError):
        return False
    return True


_SUFFIXES = (*" ".join(FORMATS.values()).split(), *UNREAD_SUFFIXES)
PICTURES = Media("pictures", ", ".join(FORMATS), _SUFFIXES, _holds_picture)
