---
broker_secrets:
  - {name: cookie, content: "{{ warren_cookie }}"}
  - {name: tls-ca.pem, content: "{{ warren_tls_ca }}\n"}
  - {name: tls.pem, content: "{{ warren_tls_certificate }}\n{{ warren_tls_key }}\n"}
broker_etcd_secrets:
  - {name: etcd-ca.pem, content: "{{ warren_etcd_ca }}\n"}
  - {name: etcd.pem, content: "{{ warren_etcd_certificate }}\n{{ warren_etcd_key }}\n"}
