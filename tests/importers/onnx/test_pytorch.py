"""Models as `torch.onnx.export` writes them, against PyTorch itself."""

import numpy as np
import pytest

import edgernn
from edgernn.importers.onnx import read_onnx
from tests.importers.onnx.graphs import assert_close, assert_each_sample_matches, float_stream, normal
from tests.support import ROOT, need_module, relative_error
from tests.test_manual import follow

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def torch():
    module = need_module("torch")
    module.set_num_threads(1)
    return module


def network(torch, forward, **layers):
    class Network(torch.nn.Module):
        def forward(self, *inputs):
            return forward(self, *inputs)

    made = Network()
    for name, layer in layers.items():
        made.add_module(name, layer)
    return made.eval()


def save(torch, module, inputs, path, exporter):
    """`script, open` leaves the batch and the time open."""
    names = ["text", "text_lengths", "other"][: len(inputs)]
    open_axes = {name: dict(zip(range(x.ndim), "BT", strict=False)) for name, x in zip(names, inputs, strict=True)}
    options = {"dynamic_axes": open_axes} if exporter == "script, open" else {}
    example = tuple(map(torch.from_numpy, inputs))
    torch.onnx.export(module, example, path, input_names=names, dynamo=exporter == "dynamo", verbose=False, **options)
    return path


def predict(torch, module, *inputs):
    with torch.no_grad():
        return module(*map(torch.from_numpy, inputs)).numpy()


def zoo(torch, name):
    torch.manual_seed(0)
    nn, first = torch.nn, {"batch_first": True}

    def by_cell(m, x):
        h = c = torch.zeros(x.size(0), 8)
        for step in x.unbind(1):
            h, c = m.cell(step, (h, c))
        return m.head(h)

    def attention(m, x):
        steps = m.cell(x)[0]
        return m.head((torch.softmax(m.score(steps), 1) * steps).sum(1))

    def convolution(m, x):
        steps = m.cell(m.front(x.transpose(1, 2)).transpose(1, 2))[0]
        return torch.log_softmax(m.head(m.norm(steps).mean(1)), -1)

    def last(m, x):
        return m.head(m.cell(x)[0][:, -1])

    forward, cell = {
        "last step": (last, nn.GRU(4, 8, 2, **first)),
        "last state": (lambda m, x: m.head(m.cell(x)[1][0][-1]), nn.LSTM(4, 8, 2, **first)),
        "every step": (lambda m, x: m.head(m.cell(x)[0]), nn.RNN(4, 8, **first)),
        "relu": (last, nn.RNN(4, 8, 2, nonlinearity="relu", **first)),
        "bidirectional": (last, nn.RNN(4, 4, bidirectional=True, **first)),
        "cell": (by_cell, nn.LSTMCell(4, 8)),
        "attention": (attention, nn.GRU(4, 8, **first)),
        "convolution": (convolution, nn.GRU(6, 8, **first)),
    }[name]
    front = nn.Sequential(nn.Conv1d(4, 6, 3), nn.BatchNorm1d(6), nn.GELU(), nn.MaxPool1d(2))
    return network(
        torch, forward, cell=cell, head=nn.Linear(8, 3), score=nn.Linear(8, 1), front=front, norm=nn.LayerNorm(8)
    )


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
@pytest.mark.parametrize(
    "name", ["last step", "last state", "every step", "relu", "bidirectional", "cell", "attention", "convolution"]
)
def test_fixed_shapes(torch, name, exporter, tmp_path):
    module, x = zoo(torch, name), normal(2, 8, 4)
    model = read_onnx(save(torch, module, [x], tmp_path / "m.onnx", exporter))
    assert_each_sample_matches(model, [x], [predict(torch, module, x)])
    assert (model.streams, model.steps) == (name != "bidirectional", 8)
    assert sum(len(graph.find("linear")) for graph in model.graphs) <= 7  # no step is written out


@pytest.mark.parametrize("name", ["last step", "last state", "bidirectional", "attention", "convolution"])
def test_an_open_length_takes_any(torch, name, tmp_path):
    module, x = zoo(torch, name), normal(3, 13, 4)
    model = read_onnx(save(torch, module, [normal(1, 8, 4)], tmp_path / "m.onnx", "script, open"))
    assert_each_sample_matches(model, [x], [predict(torch, module, x)])
    assert model.steps is None


def test_parameters_are_counted_as_pytorch_does(torch, tmp_path):
    module = zoo(torch, "last state")
    model = read_onnx(save(torch, module, [normal(1, 8, 4)], tmp_path / "m.onnx", "script"))
    assert sum(model.parameters.values()) == sum(p.numel() for x in (module.cell, module.head) for p in x.parameters())


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_state_passed_in_and_out(torch, exporter, tmp_path):
    def forward(m, x, h, c):
        steps, state = m.cell(x, (h, c))
        return steps, *state

    module, x, zeros = (
        network(torch, forward, cell=torch.nn.LSTM(4, 8, 2)),
        normal(9, 1, 4),
        np.zeros((2, 2, 1, 8), "f4"),
    )
    model = read_onnx(save(torch, module, [x[:1], *zeros], tmp_path / "m.onnx", exporter))
    assert_close(float_stream(model).run(x), module.cell(torch.from_numpy(x))[0].detach().numpy()[:, 0])


@pytest.mark.parametrize("exporter", ["script", "script, open"])
def test_packed_sequences_export_within_one_percent(torch, exporter, tmp_path):
    def forward(m, tokens, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(m.table(tokens), lengths, True, enforce_sorted=False)
        h = m.cell(packed)[1][0]
        return m.head(torch.cat([h[-2], h[-1]], 1))

    torch.manual_seed(0)
    nn, rng = torch.nn, np.random.default_rng(0)
    module = network(
        torch, forward, table=nn.Embedding(99, 12), cell=nn.LSTM(12, 16, 2, bidirectional=True), head=nn.Linear(32, 1)
    )
    tokens, lengths = rng.integers(0, 99, (120, 20)), rng.integers(1, 21, 120)
    path = save(torch, module, [tokens[:3], np.array([4, 20, 9])], tmp_path / "m.onnx", exporter)
    expected = predict(torch, module, tokens, lengths)
    assert_each_sample_matches(read_onnx(path), [tokens[:4], lengths[:4]], [expected[:4]])
    edgernn.export(path, tmp_path / "out", calib={"text": tokens[:80], "text_lengths": lengths[:80]})
    for backend in ("native", "tflite", "onnx"):
        stream = edgernn.load(tmp_path / "out", backend)
        got = [
            stream.run({"text": x, "text_lengths": length}) for x, length in zip(tokens[80:], lengths[80:], strict=True)
        ]
        assert relative_error(got, expected[80:]) < 0.01, backend


@pytest.mark.parametrize("exporter", ["script", "dynamo"])
def test_the_step_before_the_padding(torch, exporter, tmp_path):
    def forward(m, x, lengths):
        return m.cell(x)[0][torch.arange(x.size(0)), lengths - 1]

    module = network(torch, forward, cell=torch.nn.GRU(4, 8, batch_first=True))
    x, lengths = normal(3, 6, 4), np.array([6, 1, 4])
    model = read_onnx(save(torch, module, [x[:1], lengths[:1]], tmp_path / "m.onnx", exporter))
    assert_each_sample_matches(model, [x, lengths], [predict(torch, module, x, lengths)])
    assert model.streams


def test_the_manual_page_runs(torch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "stream" in follow(ROOT / "docs/pytorch.md")[0]
