"""Sound files, alone or in a folder or archive with a folder for each class, as blocks of mono 16-bit PCM."""

import io
import lzma
import math
import os
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

import numpy as np

from edgernn.data.recordings import Dataset, Recording, class_key, name_classes
from edgernn.errors import EdgernnError
from edgernn.ir.log_mel import MAX_RATE, MIN_RATE, LogMel

SUFFIXES = (".wav", ".wave", ".flac", ".ogg", ".aif", ".aiff", ".mp3")
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_USUAL_RATE = 16_000  # speech and most other sounds are told apart below 8 kHz
MAX_SAMPLES = 1 << 28  # in one file, over all its channels: 50 minutes of a CD
LOUDEST = 16  # floats may pass full scale, but beyond this they are counts
_MAX_COMPRESSION = 200
_UNKNOWN_LENGTH = 0x7FFF0000  # recorders that write to a pipe claim at least this many bytes


def holds_sound(source: Any) -> bool:
    if not isinstance(source, str | Path):
        return False
    path = Path(source)
    if path.is_dir():
        return any(_sounds_in(path))
    return path.name.lower().endswith(SUFFIXES + _ARCHIVES)


def usual_rate(source: Path) -> int:
    """The rate of most of the files, or 16 kHz if that is higher."""
    rates: Counter[int] = Counter()
    for _, where, stream in _files(source):
        with _opened(stream, where) as sound:
            rates[sound.samplerate] += 1
    return min(rates.most_common(1)[0][0], _USUAL_RATE)


def read_clip(source: Any, rate: int, where: str) -> np.ndarray:
    """One file, given as a path or opened, as the device would hear it: mono, at `rate`, and in steps of 2**-15."""
    with _opened(source, where) as sound:
        samples, own_rate = sound.read(dtype="float32", always_2d=True).mean(axis=1), sound.samplerate
    if not len(samples):
        raise EdgernnError(f"{where} holds no sound. Remove it.")
    if not (peak := np.abs(samples).max()) <= LOUDEST:
        raise EdgernnError(f"{where} has samples as large as {peak:g}, where full scale is 1. Save it as 16-bit PCM.")
    if own_rate != rate:
        from scipy.signal import resample_poly

        common = math.gcd(rate, own_rate)
        samples = resample_poly(samples, rate // common, own_rate // common)
    return (np.clip(np.round(samples * 2**15), -(2**15), 2**15 - 1) / 2**15).astype(np.float32)


def read_sounds(source: Path, mel: LogMel, known: Sequence[str] = ()) -> dict[str | None, Dataset]:
    """The clips as [steps, hop], by the part that their folders name (train, validation, test), or else under None.

    They are kept in a temporary file, since a collection may be larger than memory. A folder that holds all of the
    clips is their class only if it has the name of a `known` one.
    """
    names, ends = [], [0]
    with tempfile.TemporaryFile() as store:
        for name, where, stream in _files(source):
            blocks = mel.blocks(read_clip(stream, mel.rate, where))
            store.write(blocks.tobytes())
            names.append(PurePosixPath(name).parts)
            ends.append(ends[-1] + len(blocks))
        store.flush()
        stored = np.asarray(np.memmap(store, np.float32, "r", shape=(ends[-1], mel.hop)))

    places = _places([name[:-1] for name in names], {class_key(name) for name in known})
    classes = name_classes((place.label for place in places if place.label), str(source))
    numbers = {class_key(name): np.asarray(number, np.int32) for number, name in enumerate(classes)}
    parts: dict[str | None, Dataset] = {}
    for index in sorted(range(len(names)), key=names.__getitem__):
        part, label, group = places[index]
        if classes and not label:
            raise EdgernnError(f"{source}: {'/'.join(names[index])} is not in a class's folder. Move or remove it.")
        clip = Recording(stored[ends[index] : ends[index + 1]], numbers[class_key(label)] if label else None, group)
        parts.setdefault(part, Dataset(str(source), [], classes)).recordings.append(clip)
    return parts


def side_of(parts: dict[str | None, Dataset], side: str) -> Dataset:
    return parts.get(side) or next(iter(parts.values()))


class _Place(NamedTuple):
    part: str | None
    label: str | None = None
    group: str | None = None  # a folder within a class's folder, such as one speaker's


def _places(folders: list[tuple[str, ...]], known: set[str]) -> list[_Place]:
    """What each file's folders say about it. Those that all files share, as an archive's top one, say nothing."""
    levels = (set(names) for names in zip(*folders, strict=False))
    depth = len(list(takewhile(lambda names: len(names) == 1 and class_key(*names) not in known, levels)))
    folders = [folder[depth:] for folder in folders]
    if all(folder and folder[0].lower() in _PARTS for folder in folders):
        return [_Place(_PARTS[folder[0].lower()], *folder[1:3]) for folder in folders]
    return [_Place(None, *folder[:2]) for folder in folders]


def _is_sound(name: str) -> bool:
    hidden = any(part.startswith(".") and part != ".." for part in PurePosixPath(name).parts)
    return name.lower().endswith(SUFFIXES) and not hidden


def _sounds_in(folder: Path) -> Iterator[str]:
    """Classes are often links to folders elsewhere. A folder that is reached twice is read once."""
    seen = set()
    for parent, children, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            children.clear()
            continue
        seen.add(real)
        children.sort()
        yield from filter(_is_sound, (Path(parent, file).relative_to(folder).as_posix() for file in sorted(files)))


def _files(source: Path) -> Iterator[tuple[str, str, Path | IO[bytes]]]:
    """Each sound file's name within the source, its name for messages, and its content. Nothing is unpacked to disk."""
    if not source.exists():
        raise EdgernnError(f"there is no file or folder {source}.")
    found = False
    if source.is_dir():
        for name in _sounds_in(source):
            found = True
            yield name, str(source / name), source / name
    elif source.name.lower().endswith(_ARCHIVES):
        for name, content in _members(source):
            found = True
            yield name, f"{source}: {name}", io.BytesIO(content)
    else:
        found = True
        yield source.name, str(source), source
    if not found:
        raise EdgernnError(f"{source} holds no sound files ({', '.join(SUFFIXES)}). Unpack it if it holds tables.")


def _members(archive: Path) -> Iterator[tuple[str, bytes]]:
    allowance = _MAX_COMPRESSION * archive.stat().st_size + (64 << 20)

    def spend(size: int) -> None:
        nonlocal allowance
        if (allowance := allowance - size) < 0 or size > 4 * MAX_SAMPLES:
            raise EdgernnError(f"{archive} unpacks to far more than sound would. Unpack it, and give the folder.")

    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for entry in zipped.infolist():
                    if _is_sound(entry.filename):
                        spend(entry.file_size)
                        yield entry.filename, zipped.read(entry)
        else:
            with tarfile.open(archive) as tar:
                for member in tar:
                    spend(member.size + tarfile.BLOCKSIZE)
                    if member.isfile() and _is_sound(member.name) and (stream := tar.extractfile(member)):
                        yield member.name, stream.read()
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError) as error:
        cause = str(error).splitlines()[0].rstrip(":")
        raise EdgernnError(f"{archive} is damaged, or is not an archive ({cause}). Copy or pack it again.") from error


@contextmanager
def _opened(source: Path | IO[bytes], where: str) -> Iterator[Any]:
    import soundfile

    try:
        with soundfile.SoundFile(source) as sound:
            # libsndfile reads what there is of a file that was cut off, and only notes the difference in its log.
            cut = re.search(r"^data : (\d+) \(should be (\d+)\)", sound.extra_info, re.MULTILINE)
            if cut and int(cut[2]) + 1 < int(cut[1]) < _UNKNOWN_LENGTH:
                raise EdgernnError(f"{where} is cut off: it has {cut[2]} of its {cut[1]} bytes. Copy it again.")
            if not MIN_RATE <= sound.samplerate <= MAX_RATE:
                raise EdgernnError(
                    f"{where} has {sound.samplerate:,} samples a second, but sound must have {MIN_RATE:,} to "
                    f"{MAX_RATE:,}. Save a slower signal as CSV."
                )
            if sound.frames * max(sound.channels, _USUAL_RATE / sound.samplerate) > MAX_SAMPLES:
                raise EdgernnError(f"{where} has more than {MAX_SAMPLES:,} samples. Cut it into shorter files.")
            yield sound
    except soundfile.LibsndfileError as error:
        raise EdgernnError(f"{where} cannot be read as sound: {error.error_string} Save it again as WAV.") from error
