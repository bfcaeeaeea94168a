"""Converting and shrinking an image to a format and size that every provider accepts."""

import io

from pi_heif import register_heif_opener
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from tools.extraction import Extracted, UnreadableFile

SENT_AS_THEY_ARE = ["PNG", "JPEG", "GIF", "WEBP"]
CONVERTED = ["BMP", "TIFF", "AVIF", "HEIF"]
MAX_SIDE = 2000  # Anthropic's limit once a request holds more than 20 images.
MAX_BYTES = 3_700_000  # Its limit is 5 MB, in base64.


def extract(data: bytes) -> Extracted:
    register_heif_opener()
    try:
        image = Image.open(io.BytesIO(data), formats=SENT_AS_THEY_ARE + CONVERTED)
    except UnidentifiedImageError:
        raise UnreadableFile(
            "It is damaged, or isn't PNG, JPEG, GIF, WebP, BMP, TIFF, AVIF or HEIC."
        ) from None
    except Image.DecompressionBombError:
        raise UnreadableFile("It has too many pixels. Make it smaller.") from None
    # A phone's photo may hold a second frame, for depth or brightness.
    if getattr(image, "is_animated", False) and image.format not in ("MPO", "HEIF"):
        raise UnreadableFile("It has several frames or pages. Attach one, or a PDF.")
    is_small = max(image.size) <= MAX_SIDE and len(data) <= MAX_BYTES
    is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if image.format in SENT_AS_THEY_ARE and is_small and is_upright and image.mode != "CMYK":
        image.load()  # A file that was cut short fails here.
        return Extracted(Image.MIME[image.format], data=data)
    return _encoded(_resized(image), is_photo=image.format in ("JPEG", "MPO", "HEIF"))


def _resized(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting alone would clip it to white.
        image = image.convert("I").point(lambda value: value / 256).convert("L")
    elif image.mode in ("1", "P"):  # Pillow shrinks these by skipping pixels, and so thin lines.
        image = image.convert("L" if image.mode == "1" else "RGBA")
    image.thumbnail((MAX_SIDE, MAX_SIDE))
    return ImageOps.exif_transpose(image)


def _encoded(image: Image.Image, *, is_photo: bool) -> Extracted:
    page = Image.new("RGBA", image.size, "white")
    image = Image.alpha_composite(page, image.convert("RGBA")).convert("RGB")
    if not is_photo:
        image.save(png := io.BytesIO(), "PNG")
        if png.tell() <= MAX_BYTES:
            return Extracted("image/png", data=png.getvalue())
    image.save(jpeg := io.BytesIO(), "JPEG", quality=85)
    return Extracted("image/jpeg", data=jpeg.getvalue())
