"""The checks of a project's state, ordered so that causes precede their symptoms."""

from devskills.diagnose.toolchains.node.checks import (
    manifest,
    native,
    package_manager,
    packages,
    runtime,
    settings,
)

CHECKS = (
    manifest.check_syntax,
    runtime.check_node_installed,
    runtime.check_shim,
    settings.check_node_options,
    runtime.check_version,
    runtime.check_pin_conflicts,
    package_manager.check_manager,
    settings.check_unset_variables,
    settings.check_install_settings,
    manifest.check_local_dependencies,
    package_manager.check_lockfile_conflict,
    package_manager.check_lockfile_outdated,
    settings.check_dev_omitted,
    packages.check_installer,
    packages.check_installed_packages,
    packages.check_commands,
    native.check_platform_packages,
    native.check_addons,
    runtime.check_dependency_engines,
    runtime.check_openssl,
    manifest.check_version_skew,
    manifest.check_peers,
    manifest.check_patches,
    manifest.check_script_commands,
    manifest.check_script_syntax,
)
