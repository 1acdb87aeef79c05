---
# Like site.yml, and also installs the newer packages: on one host at a time, which is drained,
# restarted and in sync before the next. The first failure stops it.
- name: Upgrade the site
  ansible.builtin.import_playbook: site.yml
  vars:
    upgrades_packages: true
