"""Turn a package's name into URLs. Only `add`, `lock`, `bump` and `outdated` come here."""
