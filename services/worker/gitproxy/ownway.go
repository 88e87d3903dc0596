package gitproxy

// An agent that runs as the user may have the user's credentials, with which it can push too. A remote helper gets a remote's
// pushes as well as its fetches, so it has to step aside for them.

// ownWayHelper is the start of the remote helper. It goes straight to an http address that git can read by itself.
// Any other kind of address comes from the user's own config, such as url.*.insteadOf. git has no helper for ssh or for a
// path, so there it offers the connect command of gitremote-helpers(7).
const ownWayHelper = `
connect() {
	read -r _
	printf 'connect\n\n'
	read -r _ service
	echo
}
over_ssh() {
	connect
	ssh=${GIT_SSH_COMMAND:-$(git config core.sshCommand || echo '"${GIT_SSH:-ssh}"')}
	exec sh -c "$ssh"' "$@"' ssh -- "$1" "$service $(git rev-parse --sq-quote "$2" | cut -c2-)"
}
case $2 in
http://* | https://*)
	GIT_TERMINAL_PROMPT=0 git ls-remote -- "$2" HEAD </dev/null >/dev/null 2>&1 && exec git remote-http "$@"
	;;
ssh://*)
	rest=${2#ssh://}
	over_ssh "ssh://${rest%%/*}" "/${rest#*/}"
	;;
file://* | /* | .*)
	connect
	exec git "${service#git-}" "${2#file://}"
	;;
*:*)
	over_ssh "${2%%:*}" "${2#*:}"
	;;
esac
`
