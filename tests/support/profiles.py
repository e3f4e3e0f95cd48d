"""Profiles as their producers write them, built without the product's readers."""

import gzip

from symbolize_app.binary.frames import Frame
from symbolize_app.profile.model import Profile, Strings, text

FORMS = ("real", "A", "B", "C", "D")
LOAD_BIAS = 0x55D0_C0DE_0000
PAGE = 0x1000
HEAP = ("inuse_space", "bytes")


def empty_profile(sample_type=HEAP):
    profile = Profile()
    strings = Strings(profile)
    profile.sample_type.add(type=strings.index(sample_type[0]), unit=strings.index(sample_type[1]))
    return profile, strings


def bare_profile(binary, form="D", addresses=None, build_id=None, bias=LOAD_BIAS):
    """Location N has the Nth ELF address, in that form. Each is the leaf of one sample.

    Without a build ID the stacks are checked against the code, so each calls the allocator instead.
    """
    profile, strings = empty_profile()
    addresses = binary.call_sites if addresses is None else addresses
    if binary.layout.segments[0].elf_address:  # not position-independent
        bias = 0
    for number, segment in enumerate(binary.layout.segments, 1):
        start, limit, offset, shift = _mapping(form, segment, bias)
        profile.mapping.add(
            id=number,
            memory_start=start,
            memory_limit=limit,
            file_offset=offset,
            filename=strings.index(f"/usr/local/bin/{binary.path.name}"),
            build_id=strings.index(binary.build_id if build_id is None else build_id),
        )
        if form == "A":
            comment = f"executableInfo=3;{segment.file_offset:x};{segment.elf_address:x}"
            profile.comment.append(strings.index(comment))
        if segment.executable:
            for index, address in enumerate(addresses, 1):
                profile.location.add(id=index, mapping_id=number, address=address + shift)
    if build_id == "":
        profile.mapping.add(id=99, filename=strings.index("/lib/libjemalloc.so.2"))
        profile.location.add(id=len(addresses) + 1, mapping_id=99, address=PAGE)
    for index in range(1, len(addresses) + 1):
        stack = (
            [len(addresses) + 1, index] if build_id == "" else [index, index % len(addresses) + 1]
        )
        profile.sample.add(location_id=stack, value=[1024 * (index % 7 + 1)])
    return profile


def _mapping(form, segment, bias):
    """Start, limit, offset, and what is added to an ELF address."""
    start = bias + segment.elf_address
    end = start + segment.memory_size
    return {
        "real": (start & -PAGE, end + PAGE - 1 & -PAGE, segment.file_offset & -PAGE, bias),
        "A": (start, end, segment.file_offset, bias),
        "B": (0, 0, 0, segment.file_offset - segment.elf_address),
        "C": (0, 0, 0, 0),
        "D": (0, 2**64 - 1, 0, 0),
    }[form]


def named_profile(stacks, sample_type=HEAP, labels=None):
    """From {"root;leaf": weight}. `labels` go on every sample."""
    profile, strings = empty_profile(sample_type)
    ids = {}
    for stack, weight in stacks.items():
        names = stack.split(";") if isinstance(stack, str) else stack
        for name in names:
            if name not in ids:
                number = ids[name] = len(ids) + 1
                profile.function.add(id=number, name=strings.index(name))
                profile.location.add(id=number).line.add(function_id=number)
        sample = profile.sample.add(location_id=[ids[n] for n in reversed(names)], value=[weight])
        for key, value in (labels or {}).items():
            sample.label.add(key=strings.index(key), str=strings.index(value))
    return profile


def write(path, profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(profile.SerializeToString(), mtime=0))
    return path


def read(path):
    return Profile.FromString(gzip.decompress(path.read_bytes()))


def chains(profile):
    """The frames of each location, in the order of their IDs."""
    functions = {each.id: each for each in profile.function}

    def frame(line):
        function = functions[line.function_id]
        name, file = text(profile, function.system_name), text(profile, function.filename)
        return Frame(name, file, line.line)

    return [tuple(map(frame, each.line)) for each in sorted(profile.location, key=lambda x: x.id)]
