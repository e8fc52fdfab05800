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
    options = _parser().parse_args([re.sub(r"^(?=-[^-])(?!-[dh]$)", " ", word) for word in typed])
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
    """Print the answer. Beside code or LaTeX all else is a comment, so the output can be saved."""
    from matcalc.symbolic.reading import read  # It brings in JAX, which --help needs not.

    formula = read(_text(options.formula), _declarations(options.declare), _variables(options))
    variables = _variables(options) or [formula.variable(None).name]

    def remark(text: object) -> None:
        prefix = "# " if options.code else "% " if options.latex else ""
        print("\n".join(prefix + line for line in str(text).splitlines()), flush=True)

    is_joint = options.command == "grad" and len(variables) > 1
    joint = mc.grad(formula, variables) if is_joint else None
    derivatives = {wrt: getattr(mc, options.command)(formula, wrt) for wrt in variables}
    remark(f"f = {formula}\n    {formula.reading()}")
    for wrt, derivative in derivatives.items():
        steps = mc.explain(formula, wrt, kind=options.command) if options.steps else None
        label = "" if derivative.caption and not options.code else f"{options.command}(f, {wrt}) = "
        if options.latex and (steps or not joint):
            print((steps or derivative).latex())
        elif steps or not joint:
            remark(steps or f"{label}{derivative}")
        if options.code and not joint:
            name = _KINDS[options.command] + f"_{variables.index(wrt) + 1}" * (len(variables) > 1)
            print(derivative.code(options.code, name=name))
    if joint and not options.steps:
        (print if options.latex else remark)(joint.latex() if options.latex else str(joint))
    if joint and options.code:
        print(joint.code(options.code, name="gradient"))
    if options.no_verify:
        return 0
    for wrt in variables:
        report = _verified(formula, wrt, options.command)
        if not report:
            break
    remark(f"verified against {report.reference}" if report else f"not verified. {report}")
    return EXIT_CODES[report.verdict]


def _verified(formula: "mc.Formula", wrt: str, command: str) -> "mc.Report":
    """Check the printed form, and then the kernel, which runs a plan of its own."""
    from matcalc.symbolic.variables import question

    formula, variable, *_ = question(formula, wrt, {})
    derivative = getattr(mc, command)(formula, variable.name)
    check = partial(mc.check, formula, wrt=variable.name, kind=_KINDS[command])
    return check(derivative) and check(partial(derivative))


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
    from matcalc.symbolic.identifiers import (
        checked_name,  # It brings in JAX, which --help needs not.
    )

    declarations: dict[str, str] = {}
    for item in (
        part for text in arguments for part in re.split(r"[,;](?![^()]*\))(?=[^,;]*[=:])", text)
    ):
        if not (parts := re.fullmatch(r"\s*([^=:]+?)\s*[=:]\s*(.+?)\s*", item)):
            raise InputError(f'A declaration is written like "A=matrix(m,n)", not {item!r}.')
        if declarations.setdefault(checked_name(parts[1]), parts[2]) != parts[2]:
            raise InputError(f"{parts[1]} is declared twice.")
    return declarations
