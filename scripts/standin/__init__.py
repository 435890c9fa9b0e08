"""A STAND-IN for the Kunlun XPU SDK, for the demo, tests and benchmarks.

None of it is the vendor's code. It has the SDK's archive names, layout, SONAMEs and linking
quirks, as Paddle's build scripts and public bug reports show them.
"""
