def test_a_secret_source_file_is_never_quoted_but_its_break_counts(repo):
    files = {
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1.0.0"\n',
        ".devskills.toml": 'secret_paths = ["shop/vault.py"]\n',
        "shop/__init__.py": "",
        "shop/vault.py": 'def unlock(code="sesame", lantern=1): ...\n',
    }
    repo.start_branch(files)
    repo.create_commit("fix: tidy", {"shop/vault.py": 'def unlock(code="barley"): ...\n'})

    described = repo.run_describe()
    output = repo.run_devskills("pr-describe", "--show-request").stdout + described["body"]

    assert [entry["subject"] for entry in described["breaking"]] == ["shop/vault.py"]
    assert not any(word in output for word in ("sesame", "barley", "lantern"))
    assert repo.run_describe("--not-breaking", "unlock")["breaking"] == []
