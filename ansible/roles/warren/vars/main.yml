---
# What follows from the inventory. Nothing here needs another host's facts, so a host can also
# configure itself alone.

warren_hosts: |-
  {% set found = {} %}
  {% for name in groups.all %}
  {%   set host = hostvars[name] %}
  {%   set address = host.warren_address | default(host.ansible_host) | default(name) | string %}
  {%   set octets = ([0, 0] + address.split('.')) | map('int') | list %}
  {%   set place = groups.balancers.index(name) if name in groups.balancers | default([]) else 0 %}
  {%   set _ = found.update({name: {
         'name': name,
         'address': address,
         'id': host.warren_id | default(octets[-2] * 256 + octets[-1] + 1),
         'weight': host.warren_weight | default(100),
         'priority': host.warren_priority | default(200 - 10 * place)}}) %}
  {% endfor %}
  {{ found }}
warren_nodes: "{{ groups.brokers | default([]) | map('extract', warren_hosts) | list }}"
warren_balancers: "{{ groups.balancers | default([]) | map('extract', warren_hosts) | list }}"
warren_etcd_members: "{{ groups.etcd | default([]) | map('extract', warren_hosts) | list }}"

warren_is_cluster: "{{ groups.etcd | default([]) | length > 0 }}"
warren_uses_haproxy: "{{ warren_vip != '' and warren_balancer == 'haproxy' }}"
warren_uses_lvs: "{{ warren_vip != '' and warren_balancer == 'lvs' }}"

# The facts of the interface that has warren_address.
warren_link: >-
  {{ ansible_facts.interfaces | map('replace', '-', '_') | map('extract', ansible_facts)
     | selectattr('ipv4.address', 'defined') | selectattr('ipv4.address', 'eq', warren_address)
     | first | default({}) }}
warren_host_secrets: "{{ warren_secrets_dir }}/hosts/{{ inventory_hostname }}"
warren_node_name: "warren@{{ inventory_hostname }}"
warren_ctl: "warrenctl --quiet --timeout {{ warren_timeout_s }}"
