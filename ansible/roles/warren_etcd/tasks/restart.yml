---
- name: Look for what has changed since etcd started
  ansible.builtin.shell: >-
    find /etc/etcd/ca.pem /etc/etcd/member.pem /etc/systemd/system/etcd.service.d /usr/bin/etcd
    -newerct "$(systemctl show --value --timestamp=us+utc --property ExecMainStartTimestamp etcd)"
  register: etcd_news
  changed_when: false
  check_mode: false

- name: Restart etcd
  when: etcd_news.stdout != ''
  block:
    - name: Wait until etcd can spare this member
      ansible.builtin.import_tasks: healthy.yml

    - name: Restart this member
      ansible.builtin.systemd:
        name: etcd
        state: restarted
        no_block: true
        daemon_reload: true

    - name: Wait until it is back
      ansible.builtin.import_tasks: healthy.yml
