# shellcheck shell=sh source=/dev/null
# Every SDK command runs this file: a process started here slows them all.

if [ -d "$HOME/.local/bin" ]; then
  PATH=$HOME/.local/bin:$PATH
fi

case ${BASH-}:$- in
  ?*:*i*) [ ! -r "$HOME/.bashrc" ] || . "$HOME/.bashrc" ;;
esac
