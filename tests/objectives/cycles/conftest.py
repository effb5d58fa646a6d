import shutil

import pytest


@pytest.fixture(scope="module", autouse=True)
def require_emulator():
    if not all(map(shutil.which, ("qemu-arm", "arm-none-eabi-gcc"))):
        pytest.skip("needs qemu-user and gcc-arm-none-eabi")
