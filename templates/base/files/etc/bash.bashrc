# shellcheck shell=bash
# Settings for interactive shells. A terminal waits for this file, so it starts no process.
[[ $- == *i* ]] || return 0

case ${TERM-} in
  xterm* | screen* | tmux* | *color*) PS1='\[\e[1;32m\]\u@\h\[\e[0m\]:\[\e[1;34m\]\w\[\e[0m\]\$ ' ;;
  *) PS1='\u@\h:\w\$ ' ;;
esac

HISTCONTROL=ignoreboth
shopt -s histappend
alias ls='ls --color=auto'
alias grep='grep --color=auto'
