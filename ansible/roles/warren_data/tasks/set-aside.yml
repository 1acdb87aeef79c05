---
# The folders themselves stay, since they may be mount points.
- name: Move the broker's and etcd's data to /var/backups
  ansible.builtin.shell: |
    set -eu
    aside=/var/backups/warren-$(date -u +%Y%m%dT%H%M%SZ)
    for folder in /var/lib/warren /var/lib/etcd/warren; do
      if [ -d $folder ] && [ -n "$(ls -A $folder)" ]; then
        install -d -m 0700 "$aside" "$aside$folder"
        find $folder -mindepth 1 -maxdepth 1 -exec mv -t "$aside$folder" {} +
        echo "$aside$folder"
      fi
    done
  register: moved
  changed_when: moved.stdout != ''
