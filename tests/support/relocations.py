"""A library whose relocation tables patchelf parts."""


def early_relocations(notes=3):
    """C for it. Each note costs patchelf a program header, for which it moves the first table."""
    source = "".join(
        f'asm(".section .note.n{n}, \\"a\\", @note; .balign 4; .long 0, 0, {n}; .text");'
        for n in range(notes)
    )
    source += "".join(f"static int n{n} = 3, *volatile p{n} = &n{n};" for n in range(12))
    uses = " | ".join(f"*p{n}" for n in range(12))
    return source + f"int f(void) {{ return {uses}; }} int entry(void) {{ return f(); }}"
