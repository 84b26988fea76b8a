"""``f110-sb3 convert``."""

from argparse import Namespace

from f110_sb3.conversion.scenario import convert
from f110_sb3.errors import UserError
from f110_sb3.store.files import write_text


def run(options: Namespace) -> None:
    out = options.out
    conversion = convert(options.scenario, out, options.checkout)
    text = conversion.text()
    if out.exists() and out.read_bytes() != text.encode():
        raise UserError(f"{out} exists, and convert overwrites nothing. Choose another --out.")
    write_text(out, text)
    print("\n".join(conversion.account()))
    print(f"\nWrote {out}, with this account at its top. Next: f110-sb3 check {out}")
