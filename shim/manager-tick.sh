#!/bin/sh
# One wake of the fleet's manager. Written by `fleetrules install`; do not edit.
# It uses only the shell's builtins, and each line ends in a comment so that CRLF is harmless.
self=$0 rest=$0 slashed= #
while case $rest in *\\*) ;; *) false ;; esac; do slashed=$slashed${rest%%\\*}/ rest=${rest#*\\}; done #
[ -f "$slashed$rest" ] && self=$slashed$rest #
case $self in */*) ;; *) self=./$self ;; esac #
checkout=$(CDPATH='' cd -- "${self%/*}/../.." && pwd) || exit 1 #
wakes=yes #
for flag; do case $flag in --dry-run | --no-board) ;; *) wakes= ;; esac; done #
if [ "$wakes" ] && [ -e "$checkout/FLEET_PAUSE" ]; then #
    printf 'manager-tick: FLEET_PAUSE present at %s — idling (no reads, no writes)\n' "$checkout" #
    exit 0 #
fi #
for home in "${HOME-}" "${USERPROFILE-}"; do #
    python= record=$home/.config/fleetrules/python #
    [ "$home" ] && [ -r "$record" ] && IFS= read -r python <"$record" #
    python=${python%[[:cntrl:]]} #
    [ -f "$python" ] && [ -x "$python" ] && exec "$python" -E -P -m fleetrules_shim.cli.script "$checkout" "$@" #
done #
printf 'manager-tick: FAILED no Python is recorded for this user, or it is gone. Install fleetrules (Python 3.11+), then run: fleetrules install "%s"\n' "$checkout" >&2 #
exit 1 #
