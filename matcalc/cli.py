"""The command line: derive a formula, or check a claim about one."""

import argparse
import re
import sys
from collections.abc import Sequence
from functools import partial

import matcalc as mc
from matcalc.errors import InputError, MatcalcError

EXIT_CODES = {"right": 0, "wrong": 1, "undecided": 3}
BAD_INPUT = 2
_KINDS = {"grad": "gradient", "jacobian": "jacobian", "hessian": "hessian"}

_EXAMPLES = """\
examples:
  matcalc grad "x'Ax" --wrt x
  matcalc hessian "logdet(A'*diag(w)*A)" --wrt w --code numpy
  matcalc grad "logdet(S)" --declare "S=spd(n)" --steps
  matcalc grad "sum_i (y_i - x_i'w - b)^2" --wrt w --wrt b
  matcalc check "x'Ax" "2Ax" --wrt x

exit status: 0 right, 1 wrong, 2 bad input, 3 undecided"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    typed = sys.argv[1:] if arguments is None else arguments
    # A space keeps argparse from taking a formula such as -logdet(X) for an option.
    options = _parser().parse_args(
        [re.sub(r"^(?=-[^-])(?!-[dh]$|-d\w+=)", " ", word) for word in typed]
    )
    try:
        return options.run(options)
    except MatcalcError as error:
        print(f"matcalc: {error}", file=sys.stderr)
        return BAD_INPUT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="matcalc",
        description="Derive and check matrix derivatives, against autodiff.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.add_argument(
            "formula", help="MATLAB style, NumPy code, Unicode or LaTeX; - reads standard input"
        )
        added.add_argument(
            "--wrt",
            action="append",
            default=[],
            metavar="x",
            help="the variable, if there are several symbols; may be repeated",
        )
        added.add_argument(
            "-d",
            "--declare",
            action="append",
            default=[],
            metavar="NAME=KIND",
            help="such as vector(n), matrix(m,n), spd(n) or 'vector(n) -> scalar'; may be repeated",
        )
        return added

    for name, noun in (("grad", "gradient"), ("jacobian", "Jacobian"), ("hessian", "Hessian")):
        derive = command(name, f"derive the {noun} of a formula")
        form = derive.add_mutually_exclusive_group()
        form.add_argument("--latex", action="store_true", help="print LaTeX")
        form.add_argument("--code", choices=("numpy", "jax", "torch"), help="print a function")
        derive.add_argument("--steps", action="store_true", help="show the derivation")
        derive.add_argument("--no-verify", action="store_true", help="skip the autodiff check")
        derive.set_defaults(run=_derive)

    check = command("check", "check a derivative that you derived by hand")
    check.add_argument("claim", help="your derivative")
    kinds = (*_KINDS.values(), "entrywise", "vjp", "jvp", "hvp")
    check.add_argument("--kind", choices=kinds, help="what the claim is")
    check.set_defaults(run=_check)
    return parser


def _derive(options: argparse.Namespace) -> int:
    """Print the answer, and verify it."""
    from matcalc.symbolic.reading import read  # Late, so that --help loads no JAX.

    formula = read(_text(options.formula), _declarations(options.declare), _variables(options))
    variables = _variables(options) or [formula.variable(None).name]
    derivatives = {wrt: getattr(mc, options.command)(formula, wrt) for wrt in variables}
    _remark(options, f"f = {formula}\n    {formula.reading()}")
    for wrt in variables if options.steps else ():
        _show(options, mc.explain(formula, wrt, kind=options.command))
    if options.command == "grad" and len(variables) > 1:
        _show_answer(options, mc.grad(formula, variables), "", "gradient")
    else:
        for number, (wrt, derivative) in enumerate(derivatives.items(), 1):
            is_labelled = derivative.caption and not options.code
            label = "" if is_labelled else f"{options.command}(f, {wrt}) = "
            suffix = f"_{number}" if len(variables) > 1 else ""
            _show_answer(options, derivative, label, _KINDS[options.command] + suffix)
    if options.no_verify:
        return 0
    for wrt in variables:
        if not (report := _verified(formula, wrt, options.command)):
            _remark(options, f"not verified. {report}")
            return EXIT_CODES[report.verdict]
    _remark(options, f"verified against {report.reference}")
    return EXIT_CODES["right"]


def _show_answer(
    options: argparse.Namespace, answer: "mc.Formula | mc.Gradients", label: str, name: str
) -> None:
    if not options.steps:  # The steps end with the answer.
        _show(options, answer, label)
    if options.code:
        print(answer.code(options.code, name=name))


def _show(
    options: argparse.Namespace, item: "mc.Formula | mc.Gradients | mc.Explanation", label: str = ""
) -> None:
    if options.latex:
        print(item.latex())
    else:
        _remark(options, f"{label}{item}")


def _remark(options: argparse.Namespace, text: str) -> None:
    """Beside code or LaTeX all else is a comment, so that the output can be saved as a file."""
    prefix = "# " if options.code else "% " if options.latex else ""
    print("\n".join(prefix + line for line in text.splitlines()), flush=True)


def _verified(formula: "mc.Formula", wrt: str, command: str) -> "mc.Report":
    """Check both the printed derivative and its compiled kernel, which are derived separately."""
    from matcalc.symbolic.variables import question

    formula, variable, *_ = question(formula, wrt, {})
    derivative = getattr(mc, command)(formula, variable.name)
    check = partial(mc.check, formula, wrt=variable.name, kind=_KINDS[command])
    kernel = partial(derivative)  # The checker calls a plain function, but reads a formula.
    return check(derivative) and check(kernel)


def _check(options: argparse.Namespace) -> int:
    if len(variables := _variables(options)) > 1:
        raise InputError("A claim is about one variable. Give --wrt once.")
    report = mc.check(
        _text(options.formula),
        _text(options.claim),
        wrt=variables[0] if variables else None,
        kind=options.kind,
        **_declarations(options.declare),
    )
    print(report)
    return EXIT_CODES[report.verdict]


def _variables(options: argparse.Namespace) -> list[str]:
    """Read --wrt W --wrt b, or --wrt W,b."""
    from matcalc.symbolic.identifiers import canonical_name

    return [canonical_name(name) for text in options.wrt for name in text.split(",")]


def _text(argument: str) -> str:
    return sys.stdin.read() if argument == "-" else argument


def _declarations(arguments: Sequence[str]) -> dict:
    """Read "A=spd(n)", or several as the output shows them: "x: vector(n), A: matrix(m,n)"."""
    from matcalc.symbolic.identifiers import checked_name  # Late, so that --help loads no JAX.

    declarations: dict[str, str] = {}
    separator = r"[,;](?![^()]*\))(?=[^,;]*[=:])"  # Outside brackets, and before another name.
    for item in (part for text in arguments for part in re.split(separator, text)):
        if not (parts := re.fullmatch(r"\s*([^=:]+?)\s*[=:]\s*(.+?)\s*", item)):
            raise InputError(f'A declaration is written like "A=matrix(m,n)", not {item!r}.')
        if declarations.setdefault(checked_name(parts[1]), parts[2]) != parts[2]:
            raise InputError(f"{parts[1]} is declared twice.")
    return declarations
