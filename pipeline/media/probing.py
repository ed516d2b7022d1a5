"""What a file holds, where its suffix does not tell: a stack of frames, or media under an unknown suffix."""

from contextlib import closing, suppress
from pathlib import Path

from msf.pipeline.media.footage import PREPROCESSING_VERSION
from msf.pipeline.system.errors import UnreadableError
from msf.pipeline.system.kinds import kind_of

MAY_HOLD_FRAMES = (".tif", ".tiff", ".btf", ".png", ".webp", ".avif")
# Those that a signature identifies. FFmpeg also takes text for video, noise for MP3, and a playlist for its entries.
SIGNED_FORMATS = (
    "mov,matroska,avi,asf,flv,mpegts,mpeg,mxf,nut,ivf,rm,dhav,cine,yuv4mpegpipe,h264,hevc,ogg,wav,w64,caf,flac,aiff,au"
)
# Cameras' small copies of a video and unfinished downloads, which would list it twice; photographs in MP4's container;
# and what is plainly no media, so that a folder of annotations is not opened file by file.
NOT_CLIPS = "lrv lrf thm part crdownload download tmp bak heic heif hif cr3 txt csv tsv json xml md srt vtt h5 mat pkl"


def kind_of_file(path: Path) -> str | None:
    """As `kind_of`, but an image file with several frames is a video, and an unknown suffix leaves it to FFmpeg."""
    if kind := kind_of(path.name):
        return "video" if is_stack(path) else kind
    if path.suffix.lower()[1:] in NOT_CLIPS.split() or not path.is_file():
        return None
    from msf.pipeline.media.container import open_container  # here, since most listings need no FFmpeg

    with suppress(UnreadableError), open_container(path, formats=SIGNED_FORMATS) as container:
        return "video" if container.streams.video else "sound" if container.streams.audio else None
    return None


def is_stack(path: Path) -> bool:
    if path.suffix.lower() not in MAY_HOLD_FRAMES or not path.is_file():
        return False
    from msf.pipeline.media.images import IMAGE_ERRORS, ImageFile  # here, since most listings need no Pillow

    with suppress(*IMAGE_ERRORS), closing(ImageFile(path, PREPROCESSING_VERSION)) as image:
        return image.frames > 1
    return False
