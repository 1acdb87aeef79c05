---
packages_own: >-
  {{ ['warren'] * ('brokers' in group_names)
     + ['warren-rabbitmq-commands'] * ('brokers' in group_names and warren_rabbitmq_commands | bool)
     + ['warren-lbagent'] * ('brokers' in group_names or 'balancers' in group_names and warren_uses_lvs) }}
packages_debian: >-
  {{ ['procps', 'iproute2']
     + ['logrotate'] * ('brokers' in group_names)
     + ['etcd-server', 'etcd-client'] * ('etcd' in group_names)
     + ['keepalived'] * ('balancers' in group_names)
     + ['haproxy'] * ('balancers' in group_names and warren_uses_haproxy)
     + ['ipvsadm', 'kmod'] * warren_uses_lvs }}
packages_present: "{{ packages_found.stdout_lines | select('match', 'installed ') | map('split') | map('last') | list }}"
packages_cache: /var/cache/warren
