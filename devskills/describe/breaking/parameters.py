"""Whether the arguments of an existing call still bind to the same parameters."""

from collections.abc import Iterator

from devskills.describe.breaking.model import ApiChange, Parameter, Signature

type Pairs = list[tuple[Parameter, Parameter | None]]


def _list_positional(signature: Signature) -> list[Parameter]:
    return [item for item in signature.parameters if item.positional and not item.variadic]


def _find_index(parameter: Parameter, signature: Signature) -> int | None:
    positional = enumerate(_list_positional(signature))
    return next((index for index, candidate in positional if candidate is parameter), None)


def _find_variadic(signature: Signature, positional: bool) -> Parameter | None:
    variadics = (parameter for parameter in signature.parameters if parameter.variadic)
    return next((variadic for variadic in variadics if variadic.positional == positional), None)


def match_parameters(old: Signature, new: Signature) -> Pairs:
    """Pair each parameter of `old` with its counterpart in `new`, by name or by position."""
    positional = _list_positional(new)
    by_name = {parameter.name: parameter for parameter in new.parameters if not parameter.variadic}
    old_names = {parameter.name for parameter in old.parameters}
    has_new_arity = len(positional) != len(_list_positional(old))
    is_permutation = old_names == by_name.keys() and len(old_names) == len(old.parameters)
    pairs: Pairs = []
    for before in old.parameters:
        index = _find_index(before, old)
        after = positional[index] if index is not None and index < len(positional) else None
        keeps_name = after is not None and after.name == before.name
        if before.variadic:
            after = _find_variadic(new, before.positional)
        elif (before.keyword or has_new_arity or is_permutation) and not keeps_name:
            after = by_name.get(before.name, None if after and after.name in old_names else after)
        pairs.append((before, after))
    return pairs


def _is_read_from_kwargs(parameter: Parameter, signature: Signature) -> bool:
    return bool(signature.reads_keyword and signature.reads_keyword(parameter.name))


def _is_untyped_variadic(parameter: Parameter) -> bool:
    return parameter.variadic and parameter.type is None


def describe_removed_parameter(
    before: Parameter, old: Signature, new: Signature
) -> Iterator[ApiChange]:
    index = _find_index(before, old)
    is_last = index is None or index >= len(_list_positional(new))
    by_position = not before.positional or (is_last and _find_variadic(new, True) is not None)
    by_keyword = not before.keyword or _find_variadic(new, False) is not None
    is_accepted = by_position and by_keyword and not old.is_invariant
    is_private = before.keyword and before.name[0] == "_"
    if is_private or (is_accepted and (before.positional or not before.keyword)):
        return
    if before.variadic and before.keyword:
        keywords = {parameter.name for parameter in new.parameters if parameter.keyword}
        read_keywords = {keyword for keyword in old.load_keywords() if keyword[:1] != "_"}
        for name in sorted(read_keywords - keywords):
            yield ApiChange(f"keyword `{name}` is no longer accepted", f"Stop passing `{name}`.")
    # Untyped variadic parameters are often replaced by the explicit ones that they accepted.
    became_explicit = _is_untyped_variadic(before) and len(new.parameters) >= len(old.parameters)
    is_keyword = before.keyword and by_keyword
    is_still_read = is_keyword and (not before.positional or _is_read_from_kwargs(before, new))
    is_rejected = (old.checks_arity or not is_last) and not became_explicit and not is_still_read
    reason = f"parameter `{before.name}` was removed"
    yield ApiChange(reason, f"Stop passing `{before.name}`.", old.is_invariant or is_rejected)


def compare_parameter(
    before: Parameter, after: Parameter, old: Signature, new: Signature
) -> Iterator[ApiChange]:
    name, old_index, new_index = before.name, _find_index(before, old), _find_index(after, new)
    is_breaking = not _is_renamed_with_alias(before, after, old, new)
    if before.keyword and name != after.name and not before.variadic and name[0] != "_":
        yield ApiChange(
            f"parameter `{name}` was renamed to `{after.name}`",
            f"Pass `{after.name}=` instead of `{name}=`.",
            not (_find_variadic(new, False) and _is_read_from_kwargs(before, new)),
        )
    elif before.keyword and not after.keyword and not _find_variadic(new, False):
        yield ApiChange(f"parameter `{name}` is now positional-only", f"Pass `{name}` by position.")
    elif old_index is not None and new_index is None and not _find_variadic(new, True):
        reason = f"parameter `{name}` is now keyword-only"
        yield ApiChange(reason, f"Pass it as `{name}=`.", is_breaking)
    elif old_index is not None and new_index is not None and _is_reordered(before, after, old, new):
        yield ApiChange(
            f"parameter `{name}` moved from position {old_index + 1} to {new_index + 1}",
            f"Pass `{name}` {'by keyword' if after.keyword else 'in its new position'}.",
            is_breaking,
        )
    if before.optional and not after.optional and not after.variadic:
        yield ApiChange(f"parameter `{after.name}` is now required", f"Always pass `{after.name}`.")
    elif before.default and after.default and before.default != after.default:
        reason = f"the default of `{name}` changed from `{before.default}` to `{after.default}`"
        yield ApiChange(reason, f"Pass `{name}` to keep the old behaviour.", is_proven=False)


def _is_renamed_with_alias(
    before: Parameter, after: Parameter, old: Signature, new: Signature
) -> bool:
    """Return whether `before` is renamed at its position, with `after` as its keyword alias."""
    index = _find_index(before, old)
    old_positional, positional = _list_positional(old), _list_positional(new)
    if index is None or index >= len(positional) or not (after.keyword and after.optional):
        return False
    replacement = positional[index]
    is_similar = (not before.optional or replacement.default == before.default) and (
        not (before.type and replacement.type) or before.type.text in replacement.type.text
    )
    # An inserted parameter shifts the later ones, and does not change their defaults.
    trailing = [item.name for item in old_positional[index + 1 :]]
    keeps_order = [item.name for item in positional[index + 1 : len(old_positional)]] == trailing
    is_unset = after.default in (None, "None")
    is_reset = not before.optional or after.default != before.default
    is_new = all(parameter.name != replacement.name for parameter in old.parameters)
    return is_new and is_similar and keeps_order and is_unset and (is_reset or bool(trailing))


def _is_reordered(before: Parameter, after: Parameter, old: Signature, new: Signature) -> bool:
    """Return whether `before` moved, and no other reported change explains the move."""
    old_index, new_index = _find_index(before, old), _find_index(after, new)
    if old_index == new_index:
        return False
    old_names = [parameter.name for parameter in _list_positional(old)]
    positional = _list_positional(new)
    new_indexes = {parameter.name: index for index, parameter in enumerate(positional)}
    preceding = enumerate(old_names[:old_index])
    if any(new_indexes.get(name) != index for index, name in preceding if name[0] != "_"):
        return False
    is_compatible = all(item.optional or item.name in old_names for item in positional[:new_index])
    return is_compatible and before.name[0] != "_"


def find_receiving_variadic(before: Parameter, old: Signature, new: Signature) -> Parameter | None:
    """Return the variadic parameter of `new` that receives the argument of `before`."""
    is_last = (_find_index(before, old) or 0) >= len(_list_positional(new))
    return _find_variadic(new, True) if is_last and not before.variadic else None


def describe_added_parameters(pairs: Pairs, old: Signature, new: Signature) -> Iterator[ApiChange]:
    # A new required parameter may have been read from `*args` or `**kwargs` before.
    had_variadic = any(_is_untyped_variadic(before) and not after for before, after in pairs)
    for parameter in new.parameters:
        is_required = not (parameter.optional or parameter.variadic)
        if (is_required or old.is_invariant) and not any(parameter is after for _, after in pairs):
            usages = "calls and implementations" if old.is_invariant else "calls"
            yield ApiChange(
                f"{'required ' if is_required else ''}parameter `{parameter.name}` was added",
                f"Add `{parameter.name}` to {usages}.",
                old.is_invariant or not had_variadic,
            )
