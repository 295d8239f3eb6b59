import subprocess

import envscale


def compile_env(source, library, *flags):
    """Folders in `flags` come before envscale's own."""
    include = f"-I{envscale.get_include()}"
    subprocess.run(["cc", "-shared", "-fPIC", *flags, include, source, "-o", library], check=True)
    return library
