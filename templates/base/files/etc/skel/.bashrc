# shellcheck shell=bash
# Your settings for interactive shells. The defaults are in /etc/bash.bashrc.
