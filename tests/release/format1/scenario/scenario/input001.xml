<routes>
<vType id="bus" length="12" vClass="bus" />
<flow id="east" from="3#0" to="3#1" begin="0" end="400" period="5" />
<flow id="west" from="-1#1" to="-1#0" begin="0" end="400" period="5" />
<flow id="line" type="bus" from="5#0" to="5#1" begin="0" end="400" period="10" />
</routes>
