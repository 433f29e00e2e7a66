<?xml version="1.0" encoding="UTF-8"?>
<catalog>
  <category name="Pens">
    <product sku="P-1"><title>Fountain pen</title><price>19.99</price></product>
    <product sku="P-2"><title>Pencil</title><price>0.99</price></product>
  </category>
  <category name="Paper">
    <product sku="N-1"><title>Notebook</title><price>4.50</price></product>
  </category>
</catalog>
