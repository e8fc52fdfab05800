"""Code for expm, logm and sqrtm of a matrix that need not be symmetric, and their derivatives.

The algorithms use only products and inverses, so they run on any device. They run on jets: the
matrix A + ε₁E₁ + … + εₖEₖ with each εᵢ² = 0, whose image holds the k-th Fréchet derivative as
the coefficient of ε₁…εₖ. A first derivative then takes three products for each of the function's.
The methods are from Higham, Functions of Matrices (2008), chapters 6, 10 and 11.
"""

from matcalc.symbolic.functions.table import constant, define

_JETS = '''
def _jet(A, directions):
    """A + sum of e_i E_i as a list, with any batch axes in front.

    Item s is the coefficient of the product of those e_i for which bit i of s is set.
    """
    rank = max([2] + [E.ndim for E in directions])
    jet = [A]
    for E in directions:
        E = {xp}.moveaxis(E.reshape(tuple(E.shape) + (1,) * (rank - E.ndim)), (0, 1), (-2, -1))
        jet = jet + [E] + [{xp}.zeros_like(part + E) for part in jet[1:]]
    return jet


def _derivative(jet, valid):
    return {xp}.moveaxis(jet[-1], (-2, -1), (0, 1)) * {xp}.where(valid, _one(jet[0]), {xp}.nan)


def _one(A):
    return {xp}.ones_like(A[0, 0])


def _one_norm(A):
    return {xp}.amax({xp}.sum(abs(A), 0))


def _plus_identity(a, c):
    return [a[0] + c * {xp}.diag({xp}.ones_like(a[0][0])), *a[1:]]


def _combination(*terms):
    return [sum(c * jet[s] for c, jet in terms) for s in range(len(terms[0][1]))]


def _times(a, b):
    return [sum(a[t] @ b[s ^ t] for t in range(s + 1) if t & s == t) for s in range(len(a))]


def _inverse(a):
    b = [_inv(a[0])]
    for s in range(1, len(a)):
        b.append(-b[0] @ sum(a[t] @ b[s ^ t] for t in range(1, s + 1) if t & s == t))
    return b
'''

_PYTHON_LOOP = """
def _repeat(step, state, condition, most):
    for _ in range(most):
        if not condition(state):
            break
        state = step(state)
    return state
"""
_PRIMITIVES = {
    "numpy": _PYTHON_LOOP
    + """

def _inv(A):
    try:
        return np.linalg.inv(A)
    except np.linalg.LinAlgError:
        return np.full_like(A, np.nan)
""",
    "torch": _PYTHON_LOOP
    + """

def _inv(A):
    inverse, failure = torch.linalg.inv_ex(A)
    return torch.where(failure == 0, inverse, torch.nan)
""",
    "jax": '''
def _repeat(step, state, condition, most):
    """A while loop with a bound, which JAX can differentiate in reverse too."""

    def turn(_, state):
        return jax.lax.cond(condition(state), step, lambda same: same, state)

    return jax.lax.fori_loop(0, most, turn, state)


def _inv(A):
    return jnp.linalg.inv(A)
''',
}

_EXPM = '''
def _expm(A, *directions):
    """Scale, take the [13/13] Padé approximant, and square."""
    radius = 4.74  # Up to this norm, the approximant and its derivative have full accuracy.
    most_squarings = 48
    valid = _one_norm(A) <= radius * 2.0**most_squarings
    size = {xp}.where(valid & (_one_norm(A) > radius), _one_norm(A), radius)
    squarings = {xp}.ceil({xp}.log2(size / radius))
    x = _combination((0.5**squarings, _jet({xp}.where(valid, A, 0), directions)))
    b = [1.0]
    for k in range(13):
        b.append(b[-1] * (13 - k) / ((26 - k) * (k + 1)))
    x2 = _times(x, x)
    x4 = _times(x2, x2)
    x6 = _times(x4, x2)

    def polynomial(c):
        high = _times(x6, _combination((c[4], x2), (c[5], x4), (c[6], x6)))
        return _plus_identity(_combination((c[1], x2), (c[2], x4), (c[3], x6), (1, high)), c[0])

    even, odd = polynomial(b[0::2]), _times(x, polynomial(b[1::2]))
    y = _times(_inverse(_combination((1, even), (-1, odd))), _combination((1, even), (1, odd)))

    def squared(state):
        return _times(state[0], state[0]), state[1] - 1

    y, _ = _repeat(squared, (y, squarings), lambda state: state[1] > 0, most_squarings)
    return _derivative(y, valid)
'''

_ROOT = '''
def _root(a):
    """The principal square root by Denman and Beavers's scaled iteration, and if it converged."""
    one, identity = _one(a[0]), _plus_identity(_combination((0, a)), 1)

    def step(state):
        y, z, steps_left = state
        inverse_y, inverse_z = _inverse(y), _inverse(z)
        # Convergence is quadratic, so from two digits on, four more steps reach all sixteen.
        is_close = _one_norm(y[0] @ z[0] - identity[0]) < 0.01
        # Scaling by c gives y and z about the same norms as their inverses, which saves steps.
        c = (_one_norm(inverse_y[0]) ** 0.25 / _one_norm(y[0]) ** 0.25) * (
            _one_norm(inverse_z[0]) / _one_norm(z[0])
        ) ** 0.25
        c = {xp}.where(is_close, one, c)
        y = _combination((c / 2, y), (0.5 / c, inverse_z))
        z = _combination((c / 2, z), (0.5 / c, inverse_y))
        return y, z, {xp}.where(is_close, steps_left - 1, steps_left)

    most_steps = 32  # With scaling, a condition number of 1e16 takes about ten.
    y, _, steps_left = _repeat(step, (a, identity, 4 * one), lambda state: state[2] > 0, most_steps)
    tolerance = {xp}.finfo(one.dtype).eps ** 0.5 * _one_norm(a[0])
    return y, (steps_left == 0) & (_one_norm(y[0] @ y[0] - a[0]) <= tolerance)
'''

_SQRTM = """
def _sqrtm(A, *directions):
    return _derivative(*_root(_jet(A, directions)))
"""

_LOGM = '''
def _logm(A, *directions):
    """Take square roots until A is near I, then sum the series of 2 atanh((A - I) / (A + I))."""
    radius, terms = 0.25, 12  # Within this distance of I, each term is at most 1/49 of the last.
    most_roots = 40

    def is_far(state):
        return state[2] & ~(_one_norm(_plus_identity(state[0], -1)[0]) <= radius)

    def rooted(state):
        root, valid = _root(state[0])
        return root, 2 * state[1], valid

    start = _jet(A, directions), _one(A), {xp}.all({xp}.isfinite(A))
    x, scale, valid = state = _repeat(rooted, start, is_far, most_roots)
    z = _times(_plus_identity(x, -1), _inverse(_plus_identity(x, 1)))
    z2 = _times(z, z)

    def horner(state):
        total, odd = state
        return _plus_identity(_times(z2, total), 1 / odd), odd - 2

    start = _combination((0, z)), (2 * terms - 1) * _one(A)
    total, _ = _repeat(horner, start, lambda state: state[1] > 0, terms)
    return _derivative(_combination((2 * scale, _times(z, total))), valid & ~is_far(state))
'''

for _name, _parts in (("expm", [_EXPM]), ("sqrtm", [_ROOT, _SQRTM]), ("logm", [_ROOT, _LOGM])):
    define(
        name=f"_{_name}",
        summary=f"{_name} of any square matrix, or its derivative along the other operands.",
        differential=constant,
        source={"": f"_{_name}({{args}})"},
        helpers={
            library: "\n".join([primitives, _JETS, *_parts])
            for library, primitives in _PRIMITIVES.items()
        },
    )
