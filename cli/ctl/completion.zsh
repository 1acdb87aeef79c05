#compdef warrenctl
# Completion of warrenctl for zsh. The candidates come from the program itself.
local -a candidates
candidates=(${(f)"$($words[1] autocomplete -- "${(@)words[2,CURRENT]}" 2>/dev/null)"})
if (($#candidates)); then compadd -a candidates; else _files; fi
