---
# Like site.yml, and also installs other packages: on one host at a time, which is drained,
# restarted and in sync before the next. The first failure stops it. A broker that is down goes first.
- name: Upgrade the site
  ansible.builtin.import_playbook: site.yml
  vars:
    upgrades_packages: true
