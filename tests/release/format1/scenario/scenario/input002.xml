<additional>
</additional>
