import json

import cv2
import numpy as np
import onnx
import pytest
import torch
from ai_edge_litert import schema_py_generated as schema
from torch import nn

from edgekit.cards import find_model
from edgekit.engine import Engine
from edgekit.errors import InputError
from edgekit_export.conversion import convert
from edgekit_export.graphs import ExportError, from_torch
from edgekit_export.route import Graph, export_model

PICTURES = np.random.default_rng(0).integers(0, 256, (6, 1, 16, 24, 3), np.uint8)


class Net(nn.Module):
    """Has a skip, a join and an upsampling, as the shipped networks do."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU())
        self.inner = nn.Conv2d(8, 8, 3, 1, 1, groups=8)
        self.head = nn.Conv2d(16, 2, 1)
        self.stem[0].weight.data /= 64

    def forward(self, image):
        near = self.stem(image.float().permute(0, 3, 1, 2))
        far = nn.functional.interpolate(nn.functional.max_pool2d(near, 2), scale_factor=2)
        return self.head(torch.cat([(near + self.inner(near)).relu(), far], 1)).sigmoid().permute(0, 2, 3, 1)


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    return Net().eval()


@pytest.fixture(scope="module")
def float_graph(net):
    return from_torch(net, {"image": PICTURES[0]}, ["map"], {"image": {1: "height", 2: "width"}})


def export(folder, model, tolerance=0.02):
    graph = Graph(model, list(PICTURES), list(PICTURES[:2]), tolerance)
    return export_model(folder, {"net": graph}, task="test", name="tiny")


@pytest.fixture(scope="module")
def exported(float_graph, tmp_path_factory):
    return find_model("test", export(tmp_path_factory.mktemp("model"), float_graph).folder)


@pytest.mark.parametrize("backend", ["onnx", "tflite"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float", 1e-5), ("int8", 0.03)])
def test_each_file_agrees_with_torch_at_a_new_size(net, exported, backend, precision, tolerance):
    image = np.random.default_rng(1).integers(0, 256, (1, 28, 12, 3), np.uint8)
    (found,) = Engine(exported, backend=backend, precision=precision, threads=1).run(image)
    wanted = net(torch.from_numpy(image)).detach().numpy()
    assert wanted.std() > 0.05
    np.testing.assert_allclose(found, wanted, atol=tolerance)


def test_the_int8_tflite_file_computes_in_int8(exported):
    graph = schema.ModelT.InitFromPackedBuf(exported.read("net.int8.tflite")).subgraphs[0]
    types = [graph.tensors[operator.outputs[0]].type for operator in graph.operators]
    assert types == [schema.TensorType.INT8] * (len(types) - 1) + [schema.TensorType.FLOAT32]


def test_files_suit_old_runtimes_and_tensorrt(exported):
    for name in ("net.float.onnx", "net.int8.onnx"):
        model = onnx.load_from_string(exported.read(name))
        assert (model.ir_version, [(o.domain, o.version) for o in model.opset_import]) == (9, [("", 18)])
        assert b"test_route" not in exported.read(name)
    assert b"uantize" not in exported.read("net.float.onnx")
    assert exported.card.input_shapes == {"net": [1, None, None, 3]}


def test_export_is_repeatable(float_graph, exported, tmp_path):
    assert export(tmp_path, float_graph).identity == exported.identity


def test_disagreement_fails_and_leaves_the_folder_as_it_was(float_graph, exported):
    before = {path.name: path.read_bytes() for path in exported.folder.iterdir()}
    with pytest.raises(ExportError, match=r"int8.onnx and float.onnx differ by .*nothing was written"):
        export(exported.folder, float_graph, tolerance=1e-4)
    assert {path.name: path.read_bytes() for path in exported.folder.iterdir()} == before


@pytest.fixture
def onnx_file(float_graph, tmp_path):
    onnx.save(float_graph, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def test_convert_command_calibrates_on_pictures(edgekit_export, net, onnx_file, tmp_path):
    (tmp_path / "pictures").mkdir()
    for number, picture in enumerate(PICTURES):
        cv2.imwrite(str(tmp_path / f"pictures/{number}.png"), picture[0])
    result = edgekit_export("convert", onnx_file, "--samples", tmp_path / "pictures", "-o", tmp_path / "mine")
    assert "int8.tflite and float.onnx differ by" in result.stderr
    card = json.loads((tmp_path / "mine/card.json").read_text())
    assert card["command"] == "edgekit-export convert net.onnx --samples pictures -o mine"
    (found,) = Engine(find_model("other", tmp_path / "mine"), backend="tflite").run(PICTURES[0])
    assert np.abs(found - net(torch.from_numpy(PICTURES[0])).detach().numpy()).mean() < 0.02


def test_convert_takes_arrays_and_another_opset(tmp_path):
    torch.manual_seed(0)
    model = from_torch(
        nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 4)), {"x": np.zeros((1, 6), "f4")}, ["y"]
    )
    model.opset_import[0].version = 14
    onnx.save(model, tmp_path / "old.onnx")
    np.save(tmp_path / "rows.npy", np.random.default_rng(0).normal(size=(50, 6)))
    made = convert(tmp_path / "old.onnx", tmp_path / "rows.npy", tmp_path / "out")
    assert Engine(made, backend="tflite").run(np.ones((1, 6), "f4"))[0].shape == (1, 4)
    with pytest.raises(InputError, match=r"give them as a \.npy file"):
        convert(tmp_path / "old.onnx", tmp_path, tmp_path / "out")


def test_convert_names_what_is_wrong(exported, onnx_file, tmp_path):
    np.save(good := tmp_path / "good.npy", PICTURES)
    np.save(narrow := tmp_path / "narrow.npy", PICTURES[..., :2])
    np.save(floats := tmp_path / "floats.npy", PICTURES / 255)
    (cut := tmp_path / "cut.onnx").write_bytes(onnx_file.read_bytes()[:300])
    (empty := tmp_path / "empty.onnx").touch()
    for source, samples, like, message in [
        (cut, good, None, "cut.onnx: not a valid ONNX file"),
        (empty, good, None, "empty.onnx: not a valid ONNX file"),
        (exported.folder / "net.int8.onnx", good, None, "quantized already"),
        (onnx_file, narrow, None, r"its samples are \[1, 16, 24, 2\]"),
        (onnx_file, floats, None, "not an array that can be uint8"),
        (onnx_file, tmp_path, None, "holds no samples"),
        (onnx_file, good, "style/paper", "has the input and outputs"),
    ]:
        with pytest.raises((InputError, ExportError), match=message):
            convert(source, samples, tmp_path / "out", like=like)
    assert not (tmp_path / "out").exists()
