"""Read an .npz archive without trusting it.

`numpy.load` allocates whatever size a member declares, and checks a checksum only if the member
is read to its end.
"""

import io
import math
import zipfile
from typing import IO

import numpy as np
from numpy.lib import format as npy

from knncli import limits
from knncli.core.arrays import Array


def read_arrays(stream: IO[bytes]) -> dict[str, Array]:
    """Every member, read-only. Raises ValueError, or whatever `zipfile` raises, on damage."""
    file_size = stream.seek(0, io.SEEK_END)
    with zipfile.ZipFile(stream) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > file_size + limits.MODEL_EXPANSION:
            raise ValueError("its arrays are declared far larger than the file")
        return {member.filename.removesuffix(".npy"): _array(archive, member) for member in members}


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("it is compressed in an unknown way")
    with archive.open(member) as stream:
        data = stream.read(member.file_size)  # to the end, which checks the checksum
    head = io.BytesIO(data)
    if npy.read_magic(head) != (1, 0):
        raise ValueError("an array has an unknown header")
    shape, is_fortran, dtype = npy.read_array_header_1_0(head)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    if math.prod(shape) * dtype.itemsize != len(data) - head.tell():
        raise ValueError("an array is not of its declared size")
    values = np.frombuffer(data, dtype, offset=head.tell()).reshape(
        shape, order="F" if is_fortran else "C"
    )
    return np.asarray(values, dtype.newbyteorder("="), order="C")
