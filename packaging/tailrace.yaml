# The service's config. /usr/share/doc/tailrace/config.md lists all keys.
#
#   sudo tailrace check                   says what is missing
#   sudo systemctl enable --now tailrace
#   sudo systemctl reload tailrace        after a change here

state_dir: /var/lib/tailrace

# The console and the metrics.
#listen: 127.0.0.1:8470

# Put each password in a file that the group tailrace may read:
#   sudo install -m 640 -g tailrace /dev/stdin /etc/tailrace/secrets/shop

#sources:
#  - name: shop
#    url: postgres://tailrace@db.example.com/shop
#    password_file: /etc/tailrace/secrets/shop

#subscribers:
#  - name: warehouse
#    source: shop
#    url: postgres://tailrace@warehouse.example.com/warehouse
#    password_file: /etc/tailrace/secrets/warehouse
