import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from datasets import DSLR_FROM_PHONE, write_burstsr, write_pair
from exifread.utils import Ratio

from burstzoom.bench.run import bench
from burstzoom.bench.settings import BenchSettings
from burstzoom.core.errors import FrameError, TrainingError
from burstzoom.data.aligned import align_to_truth
from burstzoom.data.burstsr import BurstSR, read_pair
from burstzoom.data.generated import generate_picture
from burstzoom.data.pickles import numbers, read_pickle
from burstzoom.imaging.filters import blur, pool
from burstzoom.imaging.metrics import psnr_db
from burstzoom.methods.lkr.slim import Lkr, LkrConfig
from burstzoom.models.weights_file import load_model
from burstzoom.training.losses import l1_loss
from burstzoom.training.recipes import choose_recipe
from burstzoom.training.run import train
from burstzoom.training.settings import TrainSettings
from burstzoom.training.trainer import Trainer

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_burstsr(tmp_path_factory.mktemp("burstsr"))


@pytest.mark.parametrize("version", [2, 3, 4, 5])
def test_numbers_come_back_from_any_pickle_protocol(tmp_path, version):
    values = [64, np.float32(0.5), np.array([1, 2], ">i2"), Ratio(1, 8), (3.5,)]
    (tmp_path / "a.pkl").write_bytes(pickle.dumps({"values": values, "unused": torch.eye(2)}, version))
    assert numbers(read_pickle(tmp_path / "a.pkl")["values"]).tolist() == [64, 0.5, 1, 2, 0.125, 3.5]


@pytest.mark.parametrize(
    "stored",
    [b"cexifread.utils\nRatio\n(V1/8\ntR.", b"\x80\x02cexifread.utils\nRatio\n)\x81(dVnum\nK\x01sVden\nK\x08sb."],
)
def test_ratios_of_older_exifread_are_understood(tmp_path, stored):
    (tmp_path / "a.pkl").write_bytes(stored)
    assert numbers(read_pickle(tmp_path / "a.pkl")) == 0.125


def test_a_pickle_that_calls_a_function_is_refused_unrun(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Toucher()))
    with pytest.raises(FrameError, match=r"a\.pkl.*pathlib"):
        read_pickle(tmp_path / "a.pkl")
    assert not (tmp_path / "ran").exists()


def test_a_pair_is_read_with_its_levels_channels_and_exposure(tmp_path):
    truth = write_pair(tmp_path, 0)
    case = read_pair(tmp_path, CPU)
    np.testing.assert_allclose(case.truth[0].permute(1, 2, 0), truth, atol=1e-4)  # rounding to counts
    colour = (case.frames[0].counts.mean((1, 2))[[0, 1, 3]] - 64) / 1023
    np.testing.assert_allclose(DSLR_FROM_PHONE @ colour, truth.mean((0, 1)), rtol=0.05)
    assert case.frames[0].balance == (2.1, 1, 1.5)


def test_the_aligned_metric_forgives_shift_and_colour_and_masks_what_differs():
    scene = blur(torch.from_numpy(generate_picture(0) / 400).float().permute(2, 0, 1)[None], 2)
    image, shifted = scene[..., 20:276, 20:340], scene[..., 26:282, 15:335]
    truth = torch.einsum("ij,bjhw->bihw", torch.tensor(DSLR_FROM_PHONE).float(), shifted)
    reference = pool(image, 8)[:, [0, 1, 1, 2]]
    aligned, valid = align_to_truth(image, truth, reference)
    assert psnr_db(image, truth, valid) < 25 and psnr_db(aligned, truth, valid) > 43
    assert valid[..., 48:-48, 48:-48].all() and not valid[..., :40, :].any()

    truth[..., 0, 112:144, 112:144] += 0.5
    assert not align_to_truth(image, truth, reference).valid[..., 120:136, 120:136].any()


def test_batches_come_aligned_unless_the_method_aligns_alone(folder):
    model, losses = load_model("lkr", None), []
    for aligns_alone in (False, True):
        batch = BurstSR(folder, CPU, 3, 48, aligns_alone).batch(np.random.default_rng(0), 0)
        assert batch.truth.shape == (3, 3, 192, 192)
        losses.append(l1_loss(model(batch.patch, batch.grid).image, batch))
    assert losses[0] < 0.5 * losses[1]


def test_the_aligned_loss_can_be_learned_from(folder):
    batch = BurstSR(folder, CPU, 1, 40, False).batch(np.random.default_rng(0), 0)
    trainer = Trainer(Lkr(LkrConfig()), choose_recipe(TrainSettings("burstsr", folder), "slim"))
    losses = [trainer.step(batch) for _ in range(15)]
    assert trainer.recipe.loss is l1_loss and losses[-1] < 0.9 * losses[0]


def test_fine_tuning_and_scoring(folder, tmp_path):
    settings = TrainSettings("burstsr", folder, steps=6, batch=1, patch=48, init="shipped", rate=3e-4)
    log = train(settings, tmp_path / "w.safetensors")
    assert log[-1].step == 6 and log[-1].psnr_db != log[0].psnr_db
    rows = bench(BenchSettings("burstsr", folder, weights=(tmp_path / "w.safetensors",), repeats=0)).rows
    assert rows[2].psnr_db > rows[0].psnr_db + 3


@pytest.mark.parametrize("name", ["canon/im_raw.png", "samsung_05/im_raw.png", "samsung_00/meta_info.pkl"])
@pytest.mark.parametrize("content", [None, b"", pickle.dumps({"black_level": "none"})], ids=["lost", "empty", "wrong"])
def test_a_bad_file_is_named(folder, tmp_path, name, content):
    pair = shutil.copytree(folder / "val" / "0003_0000", tmp_path / "pair")
    (pair / name).unlink() if content is None else (pair / name).write_bytes(content)
    with pytest.raises(FrameError) as error:
        read_pair(pair, CPU)
    assert str(pair / name) in str(error.value)


def test_a_folder_of_something_else_is_refused(tmp_path):
    with pytest.raises(TrainingError, match="not laid out as BurstSR"):
        train(TrainSettings("burstsr", tmp_path, steps=1), tmp_path / "w.safetensors")
    assert not list(tmp_path.iterdir())
