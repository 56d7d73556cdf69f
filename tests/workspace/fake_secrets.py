"""Secrets generated at run time, so that no scanner finds one in the source."""

import base64
import hashlib
import textwrap

CANARY = "the canary sings"
"""Matches no masking rule, so only a file guard can keep it out of the output."""


def generate_random_text(length, seed=""):
    data = hashlib.shake_128(seed.encode()).digest(length * 2)
    return "".join(filter(str.isalnum, base64.b64encode(data).decode()))[:length]


def generate_github_token():
    return "gh" + "p_" + generate_random_text(36)


def generate_aws_key_id(seed=""):
    return "AK" + "IA" + base64.b32encode(generate_random_text(10, seed).encode()).decode()


def build_key_marker(edge):
    return f"-----{edge} RSA " + "PRIVATE" + " KEY-----"


def generate_private_key(width=64):
    body = textwrap.wrap(generate_random_text(width * 6 + 22, "key") + "==", width)
    return [build_key_marker("BEGIN"), *body, build_key_marker("END")]
