"""Valgrind does not see divisions, whose time varies, so the released objects are searched."""

import os
import re
import subprocess
from pathlib import Path

OBJECTS = Path(os.environ["BATCHRSA_BUILD"]) / "obj/crypto"

# These run when a key is loaded, or see nothing but public exponents. So do functions named _var.
OFF_THE_SECRET_PATH = {"prepared.o", "trial.o", "engine.o", "choice.o", "tree.o", "chain.o"}
OFF_THE_SECRET_PATH |= {"split.o", "split_generate.o"}

INSTRUCTION = r"\t(v?f?[isu]?div\w*|v?sqrt\w*)\s"
# All of GMP that the secret path may call. mpn_sec_div_* and mpn_sec_powm branch on their modulus.
SILENT = r"n_(?:sec_(?:mul|sqr|invert|tabselect)|cnd_\w+|add_n|sub_n|addmul_1|xor_n|copyi)"
# The compiler's own long division, OpenSSL's numbers, and the rest of GMP.
CALL = rf"\b(__u?(?:div|mod|divmod)ti\d|fmod|BN_\w+|__gmp(?!{SILENT}(?:_itch)?\b)\w+)"

# The one file that hands a blinded number to OpenSSL's exponentiation, and all that it may call.
HANDOVER = {f"BN_CTX_{name}" for name in ("new", "start", "get", "end", "free")}
HANDOVER |= {"BN_lebin2bn", "BN_set_flags", "BN_mask_bits", "BN_bn2lebinpad"}
HANDOVER |= {"BN_mod_exp_mont_consttime", "BN_mod_exp_mont_consttime_x2"}
HANDOVER |= {"BN_MONT_CTX_free", "BN_clear_free"}


def divisions(path):
    """The functions of an object that divide or call what may take a variable time, and how."""
    listing = subprocess.run(
        ["objdump", "--disassemble", "--reloc", "--no-show-raw-insn", path],
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    parts = re.split(r"^[0-9a-f]+ <([^>.]+)[^>]*>:$", listing, flags=re.MULTILINE)
    return {
        (function, found)
        for function, body in zip(parts[1::2], parts[2::2], strict=True)
        for found in re.findall(INSTRUCTION, body) + re.findall(CALL, body)
    }


def test_the_secret_path_never_divides():
    objects = []
    for directory in ("kernel", "rsa/batch", "rsa/padding", "rsa/cooperative"):
        paths = list((OBJECTS / directory).rglob("*.o"))
        assert paths, f"no object file in {OBJECTS / directory}"
        objects += paths
    assert OFF_THE_SECRET_PATH - {path.name for path in objects} == set()
    objects = [path for path in objects if path.name not in OFF_THE_SECRET_PATH]
    assert {"crt.o", "ifma_multiply.o", "avx512_multiply_44.o", "oaep.o"} <= {
        p.name for p in objects
    }
    found = [
        (path.name, function, how)
        for path in objects
        for function, how in divisions(path)
        if not function.endswith("_var") or function == "lanes_power_var"
    ]
    assert [
        (name, how) for name, _, how in found if name != "openssl.o" or how not in HANDOVER
    ] == []


def test_x25519_never_divides():
    objects = list((OBJECTS.parent / "nginx-module/openssl/speedups/lanes").glob("*.o"))
    assert {"avx2.o", "ifma.o"} <= {path.name for path in objects}
    assert [found for path in objects for found in divisions(path)] == []


def test_planted_divisions_are_found(tmp_path):
    source = tmp_path / "planted.c"
    source.write_text(
        "#include <gmp.h>\n"
        "unsigned long word(unsigned long a, unsigned long b) { return a % b; }\n"
        "double real(double a, double b) { return a / b; }\n"
        "unsigned __int128 wide(unsigned __int128 a, unsigned __int128 b) { return a / b; }\n"
        "void limbs(mp_ptr a, mp_ptr b, mp_ptr t) { mpn_sec_div_r(a, 4, b, 2, t); }\n"
        "void fast(mp_ptr a, mp_ptr b) { mpn_mul_n(a, b, b + 4, 4); }\n"
        "void silent(mp_ptr a, mp_ptr b, mp_ptr t) { mpn_sec_sqr(a, b, 4, t); }\n"
        "long clean(long a, long b) { return a * b; }\n"
    )
    subprocess.run(["cc", "-O2", "-c", source, "-o", tmp_path / "planted.o"], check=True)
    found = {function for function, _ in divisions(tmp_path / "planted.o")}
    assert found == {"word", "real", "wide", "limbs", "fast"}
