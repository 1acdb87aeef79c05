---
data_folders: "{{ ['var/lib/warren'] * ('brokers' in group_names) + ['var/lib/etcd/warren'] * ('etcd' in group_names) }}"
data_units: "{{ ['warren'] * ('brokers' in group_names) + ['etcd'] * ('etcd' in group_names) }}"
