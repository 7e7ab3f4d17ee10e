"""Array programs in CuPy."""

import cupy as cp
import numpy as np

from jobs import Job


def cupy_locate() -> Job:
    """Uploads a camera frame and finds its offset from a reference, by phase correlation."""
    reference = np.random.default_rng(0).integers(256, size=(1024, 1024), dtype=np.uint8)
    frame = np.roll(reference, (37, 101), axis=(0, 1))

    def spectrum(image: np.ndarray) -> cp.ndarray:
        return cp.fft.rfft2(cp.asarray(image).astype(cp.float32))

    wanted = spectrum(reference).conj()

    def locate() -> float:
        cross = spectrum(frame) * wanted
        return int(cp.fft.irfft2(cross / (cp.abs(cross) + 1e-6)).argmax())

    return locate


def cupy_diffuse() -> Job:
    """Twenty Jacobi sweeps of the heat equation on 8192 x 8192 cells: bound by memory."""
    wave = cp.sin(cp.arange(8192, dtype=cp.float32))
    initial = wave[:, None] * wave[None, :]

    def diffuse() -> float:
        heat = initial.copy()
        for _ in range(20):
            around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
            heat[1:-1, 1:-1] = around * 0.25
        return float(heat[4096, 4096])

    return diffuse
