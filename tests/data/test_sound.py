import shutil
import zipfile

import numpy as np
import pytest
import soundfile

from edgernn.data.sound import holds_sound, read_clip, read_sounds, usual_rate
from edgernn.errors import EdgernnError
from edgernn.ir.log_mel import LogMel

MEL = LogMel.for_rate(8000)


def chord(rate=8000):
    time = np.arange(rate // 5) / rate
    return sum(0.2 * np.sin(2 * np.pi * pitch * time) for pitch in (300, 1100, 2500)) * np.sin(5 * np.pi * time) ** 2


def save(folder, *names, rate=8000):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, chord(rate), rate, format="WAV")
    return folder


@pytest.mark.parametrize(
    ("name", "rate", "channels", "subtype", "within"),
    [
        ("stereo.wav", 8000, 2, "PCM_16", 4e-5),
        ("deep.wav", 8000, 1, "PCM_24", 4e-5),
        ("float.wav", 8000, 1, "FLOAT", 4e-5),
        ("bytes.wav", 8000, 1, "PCM_U8", 1e-2),
        ("packed.flac", 8000, 1, "PCM_16", 4e-5),
        ("cd.wav", 44100, 2, "PCM_24", 2e-3),
    ],
)
def test_every_way_to_save_a_sound_gives_the_same_samples(tmp_path, name, rate, channels, subtype, within):
    soundfile.write(tmp_path / name, np.tile(chord(rate)[:, None], channels), rate, subtype)
    np.testing.assert_allclose(read_clip(tmp_path / name, 8000, name), chord(), atol=within)


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_folders_name_the_part_the_class_and_the_speaker(tmp_path, packing):
    names = ["train/yes/ann/1.wav", "train/No/bob/2.WAV", "train/no/bob/._2.wav", "Test/YES/cy/3.wav"]
    source = save(tmp_path / "all", *(f"top/{name}" for name in names))
    (source / "top/README.txt").write_text("Not a sound.")
    source = tmp_path / shutil.make_archive(tmp_path / "packed", packing, source) if packing else source
    assert holds_sound(source)
    found = {
        part: [(dataset.classes[one.y].lower(), one.group, one.x.shape) for one in dataset.recordings]
        for part, dataset in read_sounds(source, MEL).items()
    }
    shape = (10, MEL.hop)
    assert found == {"train": [("no", "bob", shape), ("yes", "ann", shape)], "test": [("yes", "cy", shape)]}


def test_one_folder_is_a_class_only_if_the_model_knows_it(tmp_path):
    save(tmp_path, "yes/1.wav", "yes/2.wav")
    assert read_sounds(tmp_path, MEL)[None].classes == []
    assert read_sounds(tmp_path, MEL, ["no", "yes"])[None].classes == ["yes"]


def test_linked_folders_are_read_once(tmp_path):
    save(tmp_path, "all/no/1.wav", "elsewhere/2.wav")
    (tmp_path / "all/yes").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "all/no/back").symlink_to(tmp_path / "all")
    assert [one.y for one in read_sounds(tmp_path / "all", MEL)[None].recordings] == [0, 1]


def test_the_rate_is_that_of_most_files_up_to_16_khz(tmp_path):
    assert usual_rate(save(tmp_path, "0.wav", rate=48000)) == 16000
    assert usual_rate(save(tmp_path, "1.wav", "2.wav")) == 8000


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:500]), "is cut off"),
        (lambda path: path.write_bytes(path.read_bytes()[:20]), "cannot be read as sound"),
        (lambda path: path.write_bytes(b""), "cannot be read as sound"),
        (lambda path: soundfile.write(path, np.zeros(0), 8000), "holds no sound"),
        (lambda path: soundfile.write(path, [0, np.nan], 8000, "FLOAT"), "as large as nan"),
        (lambda path: soundfile.write(path, [0, 3e4], 8000, "FLOAT"), "full scale is 1"),
        (lambda path: soundfile.write(path, np.zeros(9), 1), "1 samples a second"),
        (lambda path: path.rename(path.parents[1] / path.name), "not in a class's folder"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, spoil, cause):
    spoil(save(tmp_path, "a/good.wav", "b/bad.wav") / "b/bad.wav")
    with pytest.raises(EdgernnError, match=f"bad.wav.*{cause}"):
        read_sounds(tmp_path, MEL)


@pytest.mark.parametrize("packing", ["zip", "gztar", "xztar"])
def test_a_cut_off_archive_is_refused(tmp_path, packing):
    archive = tmp_path / shutil.make_archive(tmp_path / "packed", packing, save(tmp_path / "all", "a/1.wav", "b/2.wav"))
    archive.write_bytes(archive.read_bytes()[: archive.stat().st_size // 2])
    with pytest.raises(EdgernnError, match=r"packed.* is damaged"):
        read_sounds(archive, MEL)


def test_an_archive_that_unpacks_to_far_more_than_sound_would_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a/1.wav", bytes(100 << 20))
    with pytest.raises(EdgernnError, match="far more than sound"):
        read_sounds(tmp_path / "big.zip", MEL)
