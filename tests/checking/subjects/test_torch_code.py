"""Functions in PyTorch, which is optional."""

import pytest

import matcalc as mc
from tests.checking.examples import S, W, X, v, x

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def product(torch, backward):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, X, W):
            context.save_for_backward(X, W)
            return X @ W

        @staticmethod
        def backward(context, g):
            return backward(*context.saved_tensors, g)

    return Product.apply


@pytest.mark.parametrize("marked", [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize(
    ("backward", "mistake"),
    [
        (lambda X, W, g: (g @ W.T, X.T @ g), None),
        (lambda X, W, g: (g @ W.T, -X.T @ g), "sign"),
        (lambda X, W, g: (g.abs() @ W.T, X.T @ g), "nonlinear"),
    ],
)
def test_the_backward_of_a_function_runs_for_every_argument(torch, marked, backward, mistake):
    pairs = zip((X, W), marked, strict=True)
    tensors = [torch.tensor(a, dtype=torch.float32, requires_grad=mark) for a, mark in pairs]
    report = mc.check(product(torch, backward), None, *tensors)
    assert (bool(report), report.mistake) == (mistake is None, mistake)
    assert [tensor.grad for tensor in tensors] == [None, None]


def test_data_without_a_gradient_are_named(torch):
    layer = product(torch, lambda X, W, g: (None, X.T @ g))
    report = mc.check(layer, None, torch.tensor(X), torch.tensor(W, requires_grad=True))
    assert report
    assert "derivatives by args[0] were not checked" in str(report)
    assert not mc.check(layer, None, torch.tensor(X), torch.tensor(W))


@pytest.mark.parametrize("as_tensor", [False, True])
def test_tensors_in_and_out(torch, as_tensor):
    start = torch.tensor(x) if as_tensor else x
    assert mc.check(lambda x: torch.sin(x).sum(), torch.cos, start)
    assert mc.check(lambda x: torch.sin(x).sum(), lambda x: -torch.cos(x), start).mistake == "sign"
    assert mc.check(torch.sin, None, start)


def test_a_float32_module_is_checked_in_float64(torch):
    torch.manual_seed(0)
    linear, start = torch.nn.Linear(3, 1), torch.tensor(X, dtype=torch.float32)

    def gradient(X):
        return (1 - linear(X).tanh() ** 2) @ linear.weight

    assert mc.check(lambda X: linear(X).tanh().sum(), gradient, start)
    report = mc.check(lambda X: linear(X).tanh().sum(), lambda X: 1.0001 * gradient(X), start)
    assert report.factor == pytest.approx(1.0001, abs=1e-6)
    assert "2 tensors that f closes over" in str(mc.check(lambda X: linear(X), None, start))


def test_a_module_is_checked_by_its_parameters_and_left_as_it_was(torch):
    class Layer(torch.nn.Module):
        def __init__(self, slip):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.tensor(W, dtype=torch.float32))
            self.norm = torch.nn.BatchNorm1d(2)
            self.product = product(torch, lambda X, W, g: (g @ W.T, slip * X.T @ g))

        def forward(self, X):
            return self.norm(self.product(X, self.weight).tanh())

    layer, start = Layer(1), torch.tensor(X, dtype=torch.float32)
    before = {name: value.clone() for name, value in layer.state_dict().items()}
    assert mc.check(layer, None, start)
    torch.testing.assert_close(layer.state_dict(), before, rtol=0, atol=0)
    assert layer.weight.grad is None
    assert mc.check(Layer(2), None, start).leaf == "parameters['weight']"


def test_the_complex_convention_is_that_of_pytorch(torch):
    def f(z):
        return (z.abs() ** 3 + z.imag).sum()

    assert mc.check(f, torch.func.grad(f), torch.tensor(x + 1j * v))


def test_second_derivatives(torch):
    assert mc.check(lambda x: x.sin().prod(), None, torch.tensor(x), kind="hessian")


@pytest.mark.parametrize("route", ["wrt", "closure", "argument", "claim"])
def test_buffers_are_left_as_they_were_on_every_route(torch, route):
    norm, start = torch.nn.BatchNorm1d(3), torch.tensor(X, dtype=torch.float32)
    before = {name: value.clone() for name, value in norm.state_dict().items()}
    args = {
        "wrt": (norm, None, start),
        "closure": (lambda X: norm(X), None, start),
        "argument": (lambda X, layer: layer(X), None, start, norm),
        "claim": (lambda X: X.sum(), lambda X: 1 + 0 * norm(X), start),
    }
    assert mc.check(*args[route], wrt=0)
    torch.testing.assert_close(norm.state_dict(), before, rtol=0, atol=0)


def test_the_tangent_of_a_factorised_matrix_is_symmetric(torch):
    assert mc.check(torch.linalg.cholesky, None, torch.tensor(S, requires_grad=True))


@pytest.mark.parametrize("mode", ["inference_mode", "no_grad"])
def test_a_caller_may_have_autograd_off(torch, mode):
    with getattr(torch, mode)():
        assert mc.check(torch.sin, None, torch.tensor(x))


def test_indices_are_not_the_variable(torch):
    report = mc.check(torch.nn.Embedding(5, 2), None, torch.tensor([1, 2, 1]))
    assert (report.verdict, report.pinned) == ("right", ("args[0]",))


@pytest.mark.parametrize("marked", [False, True])
def test_labels_are_not_variables(torch, marked):
    p, y = torch.tensor([0.2, 0.7, 0.4], requires_grad=marked), torch.tensor([0.0, 1.0, 1.0])
    report = mc.check(torch.nn.BCELoss(), None, p, y)
    assert report
    assert "derivatives by args[1] were not checked" in str(report)
