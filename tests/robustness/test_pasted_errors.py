def test_log_with_no_break_spaces_is_matched(repo):
    log = "Error: Cannot find module 'left-pad'".replace(" ", "\u00a0")
    repo.create_commit("chore: start", {"package.json": "{}", "error.log": log})
    codes = [finding["code"] for finding in repo.run_diagnose("--error", "error.log")["findings"]]
    assert "node.import-undeclared" in codes
