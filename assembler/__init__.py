"""Wheel in, wheel out: vendoring, patching, version module, proof, tag and SBOM."""
