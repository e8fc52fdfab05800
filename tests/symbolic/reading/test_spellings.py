"""Each spelling of a formula has the value that NumPy gives its meaning."""

import jax
import numpy as np
import pytest

import matcalc as mc

rng = np.random.default_rng(3)
u, v, w, theta, v_hat = rng.uniform(0.5, 1.5, (5, 3))
P, Q, W1, W2, Sigma, S_b = 2 * np.eye(3) + rng.uniform(0, 0.4, (6, 3, 3))
D, z = rng.normal(size=(5, 3)), rng.normal(size=5)
lam, t, n = 0.4, 1.3, 7.0
VALUES = {
    "u": u,
    "v": v,
    "w": w,
    "theta": theta,
    "v_hat": v_hat,
    "z": z,
    "lam": lam,
    "t": t,
    "n": n,
    "P": P,
    "Q": Q,
    "W1": W1,
    "W2": W2,
    "Sigma": Sigma,
    "S_b": S_b,
    "D": D,
}
r = z - D @ theta
inv, norm = np.linalg.inv, np.linalg.norm

# Each meaning is followed by its spellings, one to a line.
MEANINGS = [
    (
        u @ P @ v,
        r"""u'*P*v
        u.'*P*v
        u′Pv
        u´Pv
        u⊤Pv
        u^(T)Pv
        u ^ T P v
        u^\intercal Pv
        u^{\rm T} P v
        u^{\!\top}\!P\,v
        u^\prime P v
        u^T\ P\ v
        \mathbf u^\mathsf T \mathbf P\mathbf v
        \bm{u}^{\mathrm{T}}\bm{P}\bm{v}
        {\bf u}^T {\bf P} {\bf v}
        {{u}^{T}}Pv
        \vec{u}^T P \vec v
        \langle u, Pv \rangle
        u·Pv
        𝐮ᵀ𝐏𝐯
        𝒖^𝑇 𝑷𝒗
        ｕ＇Ｐｖ
        `u'*P*v`
        “u’Pv”
        $$ q(u, v) = u^T P v. $$
        \[ \mathcal{L} := u^\top P v , \]
        \begin{equation} u^T P v \label{eq:form} \end{equation}
        q = @(u) u'*P*v; % the form
        u.T*P*v
        u.dot(P).dot(v)
        u' @ P @ v
        u.t() @ P @ v
        np.dot(u, np.matmul(P, v))
        np.einsum('i,ij,j', u, P, v)
        lambda u: u @ P @ v  # the form
        dot(u, P*v)""",
    ),
    (
        r @ r / 2,
        r"""\tfrac12\lVert z - D\theta\rVert_2^2
        \frac{1}{2}\left\|\mathbf{z}-\mathbf{D}\boldsymbol{\theta}\right\|^{2}_{2}
        \frac 1 2 \left|\left| z - D\theta \right|\right|^2
        0.5 \times \bigl\| z - D\theta \bigr\|_{\ell_2}^2
        \dfrac{{\left\| z-D\vartheta \right\|}_2^2}{2}
        ½∥z – Dθ∥₂²
        1/2‖𝐳 — 𝐃𝜽‖²
        1/2(z - Dtheta)'(z - Dtheta)
        〖(z−Dθ)〗^T (z−Dθ)/2
        sum((z - D*theta).^2)/2
        0.5*(z - D*theta).T*(z - D*theta)
        ((z - D @ theta)**2).sum() / 2.
        loss = .5 * jnp.linalg.norm(z - Dθ, ord=2)**2
        np.mean(np.square(z - D @ theta)) * len(z) / 2
        e'e/2 where e = z - Dθ
        \frac12 e^T e, \quad \text{where } e = z - p \text{ and } p = D\theta""",
    ),
    (
        np.linalg.solve(D.T @ D + lam * np.eye(3), D.T @ z),
        r"""(D'*D + lambda*eye(size(D,2)))\(D'*z)
        (D'*D + lam*I) \ D'*z
        (D^\top D + \lambda \mathbf{I}_d)^{-1} D^\top z
        inv(D'D + λI)D'z
        np.linalg.solve(D.T @ D + lambda * np.eye(D.shape[1]), D.T @ z)""",
    ),
    (inv(P).T @ u, "P⁻ᵀu\nP⁻¹ᵀu\nP^-1'*u\nP^{-\\top}u\n(P^T)^(-1)u\nP'\\u"),
    (
        np.log(np.linalg.det(Sigma)) + np.trace(inv(Sigma) @ P.T),
        r"""\ln\det\Sigma + \tr \Sigma^{-1}P^T
        \log \det (\varSigma) + \mathrm{Tr}\left[\varSigma^{-1}P'\right]
        logdet Σ + <Σ⁻¹, P>
        np.linalg.slogdet(Sigma)[1] + (np.linalg.inv(Sigma) * P).sum()""",
    ),
    (
        1 / (1 + np.exp(-P @ u)),
        r"""1/(1 + exp(-P*u))
        \frac{1}{1+\mathrm{e}^{-Pu}}
        1./(1+e^(-Pu))
        \operatorname{Sigmoid}\Big(Pu\Big)
        scipy.special.expit(P @ u)
        1 / (1 + np.e**-(P @ u))""",
    ),
    (
        W2 @ np.maximum(W1 @ u - 3, 0),
        r"""W₂ ReLU(W₁u − 3)
        {\mathbf{W}}_{2}\max\{0, W_1u - 3\}
        W_2 @ np.maximum(W_1 @ u - 3, 0)
        W2 @ F.relu(W1 @ u - 3)""",
    ),
    (u * (P @ v), "u ⊙ Pv\nu \\circ Pv\nu .* (P*v)\ntorch.mul(u, P @ v)\nu * P.mv(v)"),
    (P @ Q * t, "tPQ\nP·Q·t\nt×P×Q\nP*Q*t"),
    (P * (u @ v), "P*u'*v\nu'vP\nP(u'v)"),
    (u @ P @ u / (u @ S_b @ u), "u'Pu/u'S_b u\n\\frac{u^TPu}{u^TS_{b}u}"),
    (norm(v - v_hat), "‖v − v\u0302‖\n\\|\\mathbf{v} - \\hat{\\mathbf{v}}\\|\nnorm(v - v_hat, 2)"),
    (norm(P) ** 2, "‖P‖_F²\n\\|P\\|_{\\text{Fro}}^2\nnorm(P,'fro')^2\n||P||^2_F"),
    (norm(u) * norm(v), "||u||||v||\n‖u‖ ‖v‖"),
    (norm(u - norm(v) * w), "‖u − ‖v‖ w‖"),
    (norm(u, 3), "‖u‖₃\nnp.linalg.norm(u, 3)"),
    (abs(u @ v - 9), "|u'v - 9|\n\\lvert u^Tv - 9\\rvert"),
    (P.sum(), "1^T P 1\n1'*P*1\n\\mathbf{1}^\\top P\\mathbb{1}\n𝟏ᵀP𝟏\nones(1,d)*P*ones(d,1)"),
    (u - u.sum() / n, "(I - 11'/n)u\n(I - \\frac1n\\mathbf{1}\\mathbf{1}^T)u"),
    (D + u, "D + u'\nD + 1u'\nD + u[None, :]"),
    (z[:, None] * D, "z[:, None] * D\nnp.diag(z) @ D\nD * z[:, np.newaxis]"),
    (np.subtract.outer(z, u), "z[:, None] - u\nz[:, None] - u[None, :]"),
    (np.outer(z, u), "zu'\nz[:, None] @ u[None, :]\nnp.outer(z, u)"),
    (D - D.mean(axis=0), "D - D.mean(0, keepdims=True)\nD - mean(D, axis=0)'"),
    (D / norm(D, axis=1)[:, None], "D / np.linalg.norm(D, axis=1, keepdims=True)"),
    ((D @ P @ Q).ravel("F"), "(Q' ⊗ D)vec(P)\n\\operatorname{vec}(DPQ)"),
    (np.tanh(u) ** 2, "\\tanh^2(u)\ntanh(u)^{\\odot 2}\n(sinh(u) ./ cosh(u)).^2"),
    (np.log2(u), "\\log_2 u\nnp.log2(u)\nlog10(u)/log10(2)"),
    (np.logaddexp(u, v), "np.logaddexp(u, v)\nu + np.log1p(np.expm1(v - u) + 1)"),
    (np.minimum(u, v), "np.minimum(u, v)\n-max(-u, -v)"),
    (np.tan(u) / np.sqrt(2), "tan(u)/√2\n\\frac{\\tan u}{\\sqrt2}"),
    (u - np.log(np.exp(u).sum()), "jax.nn.log_softmax(u)\nu - LSE(u)"),
    (n / 2 * np.log(2 * np.pi), "n/2 log(2π)\n\\frac n2\\log 2\\pi"),
    (lam / 2 * u @ u, "λ/2 u'u\n1/2 λ‖u‖²\n\\frac\\lambda2 u^Tu"),
    (-(t**2), "-t^2\n-t**2"),
    ((2**t) ** 2, "2^t^2;"),
    (2 ** (t**2), "np.sum(2**t**2)"),
    (2**u, "2.^u\n2 .^u\n2^u"),
    (0.0015 * u, "1.5e-3u\n1.5\\times10^{-3} u\n15·10⁻⁴u"),
    (u - v, "u\u00a0\u2010\u2009v\nu\u200b - \ufeffv\nu\u2060\u2212v\nu + -v"),
]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        pytest.param(text.strip(), meaning, id=text.strip())
        for meaning, spellings in MEANINGS
        for text in spellings.splitlines()
    ],
)
def test_spelling_has_its_meaning(text, meaning):
    formula = mc.parse(text)
    with jax.enable_x64(True):
        value = formula.literal(**{name: VALUES[name] for name in formula.symbols})
    np.testing.assert_allclose(np.asarray(value), meaning, rtol=1e-10, strict=True)


@pytest.mark.parametrize(
    "text",
    ["u'*P*v ...\n + t", "u'Pv\n+ t", "```python\nu @ P @ v + t\n```", "$u^T P\nv \\\\ &+ t$"],
)
def test_formula_may_span_lines(text):
    assert str(mc.parse(text)) == "u'*P*v + t"


def test_a_log_likelihoods_name_is_skipped():
    pasted = r"\log p(\mathbf{y} | X, \theta) = -\mathbf{y}^\top K^{-1} \mathbf{y}"
    assert str(mc.parse(pasted)) == "-y'*inv(K)*y"
